// Package admin lets people operate a store while a program has it open.
package admin
