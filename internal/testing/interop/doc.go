// Package interop has the tests that hand Furrow's files to franz-go, a Kafka client
// that shares no record-format code with Furrow.
//
// They are not beside package log, because go mod tidy puts what a package's tests
// import into the go.sum of every program that uses the package.
package interop
