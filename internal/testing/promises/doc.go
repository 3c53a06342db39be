// Package promises has the tests that hold the project to what it has promised:
// stores that earlier releases wrote open whole, the packages keep their order, and
// the manual is true to the code.
package promises
