package main

var rewriteRow = newRow("disk-rewrite", "Ingest on disk, 1,000 keys rewritten; varve syncs, RocksDB does not", perSecond, goal{peer: zenohd, ratio: 8})

func init() {
	register(&scenario{name: "rewrite", order: 30, sides: []side{varve, zenohd}, rows: []*row{rewriteRow}, run: func(t *trial) {
		f, _ := t.ingest(t.store(t.onDisk()), grid(1000), args{"seconds": t.seconds(2)})
		t.record(rewriteRow, f)
	}})
}
