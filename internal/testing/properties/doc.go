// Package properties has the tests that draw their cases with rapid.
//
// They are not beside the packages that they test, because go mod tidy puts what a
// package's tests import into the go.sum of every program that uses the package.
package properties
