// Package soak tests all of Furrow's features at once, through the public API alone.
//
// A child process works on one capped store with many goroutines, and reports each
// operation over a pipe, before and after. The parent keeps a model from those reports.
// It kills the child, holds the store and its backup to the model, and starts another.
// One child's run is called a life. The model forgets what the store no longer holds,
// so its memory does not grow with the length of the test.
//
//	go test ./internal/testing/soak                                # a few seconds
//	go test ./internal/testing/soak -race -v -soak 30m -timeout 1h # a long run
//
// The seed fixes the choices of parent and child, but not how goroutines interleave.
// So a failure keeps the store, and prints what the model knew.
package soak
