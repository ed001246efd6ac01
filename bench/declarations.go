package main

import (
	"fmt"

	"github.com/varve-io/varve/internal/rig"
)

// zenohdClients bounds zenohd's side. Each declaration costs it more than the
// one before, so it would need many minutes to take on all 1,000.
const zenohdClients = 300

const fewDeclarations side = "varve with 100"

var declareRow = newRow("declarations", "New declarations among 100,000 of 1,000 clients", perSecond,
	goal{peer: zenohd, cpu: 1}, goal{peer: fewDeclarations, cpu: 0.5})

func init() {
	register(&scenario{name: "declarations", order: 55, sides: []side{varve, zenohd}, rows: []*row{declareRow}, maxRounds: 1, run: func(t *trial) {
		server := t.router(rig.Config{"transport/unicast/max_sessions": 2000})
		work := args{"each": 100, "seconds": t.seconds(2)}
		if t.side == varve {
			f, _ := t.run(server, "declare", work, args{"clients": 1})
			t.recordAs(fewDeclarations, declareRow, f)
		}
		clients, note := t.size(100_000)/100, ""
		if t.side == zenohd && clients > zenohdClients {
			clients, note = zenohdClients, fmt.Sprint("only ", zenohdClients, " clients")
		}
		f, _ := t.run(server, "declare", work, args{"clients": clients})
		f.Note = note
		t.record(declareRow, f)
	}})
}
