module github.com/furrow/furrow/examples/eventsourcing

go 1.26.0

require (
	github.com/hallgren/eventsourcing/core v0.5.2
	github.com/furrow/furrow v0.0.0
)

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/furrow/furrow => ../..
