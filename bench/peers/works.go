package main

func works() []work {
	one, hundred := options{batch: 1, size: 100}, options{batch: 100, size: 100}
	durable := options{durable: true, batch: 1, size: 100}
	// The ceiling leaves room for what a run allocates once.
	noAllocation := atMost(0.01, "allocs/record")
	batched := []target{faster(0.9, bare.name), faster(3, safePeers...)}
	reused, owned := []target{faster(3, allPeers...), noAllocation}, []target{faster(1.5, allPeers...)}
	indexed, alone := []system{furrow, raftWAL, jetStream}, variant("Furrow, one writer")
	// CopyTo sends batches raw, and leaves their checksums to the receiver.
	unchecked := furrow
	unchecked.checksummed = "no"
	// Those that sync each append on its own would take seconds over a full share.
	crowd := []system{furrow, bare.slowed(16), pebble, recycled, tidwall.slowed(16), raftWAL.slowed(8), jetStream.slowed(2)}
	durablePeers := append([]string{recycled.name}, allPeers...)
	onOne, on128 := variant("Furrow, 1 partition"), spread("Furrow, 128 partitions", 128)
	return []work{
		{name: "append-1", systems: everyone, run: appendWork(one, 1, 600_000),
			targets: []target{faster(8, bare.name), faster(12, safePeers...), noAllocation}},
		{name: "append-100", systems: everyone, run: appendWork(hundred, 1, 9000), targets: batched},
		{name: "append-100x1KiB", systems: everyone, run: appendWork(options{batch: 100, size: 1024}, 1, 1000), targets: batched},
		{name: "sustained", once: true, systems: []system{furrow, bare}, run: sustainedWork,
			targets: []target{faster(4, bare.name), atMost(1, "ns p99.9", bare.name)}},
		{name: "writers-8-on-1", systems: []system{furrow, alone}, run: writersWork(1), targets: []target{faster(1, alone.name)}},
		{name: "writers-8-on-8", systems: []system{furrow, alone}, run: writersWork(8), targets: []target{faster(1, alone.name)}},
		{name: "periodic-on-1000", systems: []system{spread(furrow.name, 1000), on128}, run: loadWork(one, 64, 3_200_000),
			targets: []target{faster(0.5, on128.name)}},
		{name: "durable-1", durable: true, systems: append([]system{furrow, recycled}, everyone[1:]...), run: loadWork(durable, 1, 4000),
			targets: []target{faster(1.2, bare.name), faster(1, durablePeers...)}},
		{name: "durable-64", durable: true, systems: crowd, run: loadWork(durable, 64, 128_000),
			targets: []target{faster(1.25, durablePeers...)}},
		{name: "durable-64-on-64", durable: true, systems: []system{spread(furrow.name, 64), onOne, recycled}, run: loadWork(durable, 64, 256_000),
			targets: []target{faster(0.8, onOne.name), faster(1, recycled.name)}},
		{name: "durable-64-on-1000", durable: true, systems: []system{spread(furrow.name, 1000), onOne, recycled}, run: loadWork(durable, 64, 256_000),
			targets: []target{faster(0.5, onOne.name)}},
		{name: "durable-update-1", durable: true, systems: []system{updating("Furrow, Update", 2), onOne}, run: loadWork(durable, 1, 4000),
			targets: []target{faster(0.7, onOne.name)}},
		{name: "durable-update-64", durable: true, systems: []system{updating("Furrow, Update", 64), onOne}, run: loadWork(durable, 64, 128_000),
			targets: []target{faster(0.4, onOne.name)}},
		{name: "scan-reuse-1", systems: everyone, run: scanWork(1, true), targets: []target{faster(1.5, allPeers...), noAllocation}},
		{name: "scan-reuse-100", systems: everyone, run: scanWork(100, true), targets: reused},
		{name: "scan-owned-1", systems: everyone, run: scanWork(1, false), targets: []target{faster(1.25, pebble.name)}},
		{name: "scan-owned-100", systems: everyone, run: scanWork(100, false), targets: owned},
		{name: "get-1", systems: indexed, run: getWork(1), targets: []target{faster(4, raftWAL.name)}},
		{name: "get-100", systems: indexed, run: getWork(100), targets: []target{faster(2, raftWAL.name)}},
		{name: "follow", systems: []system{furrow, bare}, run: followWork,
			targets: []target{atMost(2, fromCall, bare.name), atMost(2, handOff, bare.name)}},
		{name: "copyto", systems: []system{unchecked, bare}, run: copyWork, targets: []target{faster(1.4, bare.name)}},
		// Flat is taken to mean at most twice the cost for ten times the data.
		{name: "stored", once: true, systems: []system{stored10, stored1}, run: storedWork,
			targets: []target{atMost(2, openTime, stored1.name), atMost(2, openHeap, stored1.name), atMost(4, readsHeap)}},
		// The CPU ceiling leaves room for the runtime and the measuring itself.
		{name: "idle", once: true, disk: true, systems: []system{furrow}, run: idleWork,
			targets: []target{atMost(0.1, idleCPU), atMost(0, idleWrites), atMost(16, idleHeap)}},
		{name: "cold-scan", disk: true, systems: []system{furrow, dropBehind, bare}, run: coldScanWork},
		{name: "cold-follow", disk: true, systems: []system{furrow, dropBehind, noScan}, run: coldFollowWork},
		{name: "trickle", once: true, disk: true, systems: []system{furrow, unmapped}, run: trickleWork,
			targets: []target{atMost(1.2, amplification, unmapped.name)}},
		{name: "codecs", systems: codecVariants(), run: codecWork},
	}
}
