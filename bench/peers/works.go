package main

func works() []work {
	const ns = "ns/record"
	floor, one, hundred := []string{bare.name}, options{batch: 1, size: 100}, options{batch: 100, size: 100}
	durable := options{durable: true, batch: 1, size: 100}
	// The ceiling leaves room for what a run allocates once.
	noAllocation := target{"allocs/record", nil, 0.01}
	batched, reused := []target{{ns, floor, 0.9}, {ns, safePeers, 3}}, []target{{ns, allPeers, 3}, noAllocation}
	owned, indexed := []target{{ns, allPeers, 1.5}}, []system{furrow, raftWAL, jetStream}
	alone := variant("Furrow, one writer")
	return []work{
		{"append-1", false, everyone, appendWork(one, 1, 600_000), []target{{ns, floor, 8}, {ns, safePeers, 12}, noAllocation}},
		{"append-100", false, everyone, appendWork(hundred, 1, 9000), batched},
		{"append-100x1KiB", false, everyone, appendWork(options{batch: 100, size: 1024}, 1, 1000), batched},
		{"sustained", false, []system{furrow, bare}, sustainedWork, []target{{ns, floor, 4}, {"ns p99.9", floor, 1}}},
		{"writers-8-on-1", false, []system{furrow, alone}, writersWork(1), []target{{ns, []string{alone.name}, 1}}},
		{"writers-8-on-8", false, []system{furrow, alone}, writersWork(8), []target{{ns, []string{alone.name}, 1}}},
		{"durable-1", true, everyone, appendWork(durable, 1, 2000), []target{{ns, floor, 1.2}, {ns, allPeers, 1}}},
		{"durable-64", true, everyone, appendWork(durable, 64, 12_800), []target{{ns, []string{pebble.name}, 1.25}}},
		{"scan-reuse-1", false, everyone, scanWork(1, true), reused},
		{"scan-reuse-100", false, everyone, scanWork(100, true), reused},
		{"scan-owned-1", false, everyone, scanWork(1, false), owned},
		{"scan-owned-100", false, everyone, scanWork(100, false), owned},
		{"get-1", false, indexed, getWork(1), []target{{ns, []string{raftWAL.name}, 4}}},
		{"get-100", false, indexed, getWork(100), []target{{ns, []string{raftWAL.name}, 2}}},
	}
}
