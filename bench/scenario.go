package main

import (
	"cmp"
	"slices"
)

// side names a server under test, or a second case to compare varve with.
type side string

const (
	varve  side = "varve"
	zenohd side = "zenohd"
)

// scenario is work that each side does in turn, on servers of its own.
type scenario struct {
	name string
	// order places its rows in the table.
	order int
	sides []side
	rows  []*row
	// maxRounds, if set, caps the rounds of a slow scenario.
	maxRounds int
	// run does one round for t.side. It ends early through t.check or t.failf.
	run func(t *trial)
}

var scenarios []*scenario

func register(s *scenario) {
	scenarios = append(scenarios, s)
	slices.SortStableFunc(scenarios, func(a, b *scenario) int { return cmp.Compare(a.order, b.order) })
}

func allRows() (rows []*row) {
	for _, s := range scenarios {
		rows = append(rows, s.rows...)
	}
	return rows
}

// row is one measured quantity. Each of its goals is a line of the table.
type row struct {
	name, work string
	unit       unit
	goals      []goal
}

// goal is what varve's figure is held against. Zero fields set no target.
type goal struct {
	peer side
	// ratio and cpu are how many times better than the peer's the figure and
	// the CPU time per operation must be.
	ratio, cpu float64
	// limit is the worst figure allowed.
	limit float64
}

// newRow returns a row with at least one goal.
func newRow(name, work string, unit unit, first goal, more ...goal) *row {
	return &row{name: name, work: work, unit: unit, goals: append([]goal{first}, more...)}
}

// figure is one measurement of a row on one side.
type figure struct {
	// Value is in the row's unit.
	Value float64
	// CPU and ClientCPU are the seconds that the servers and the load client
	// spent on each operation.
	CPU, ClientCPU float64 `json:",omitzero"`
	// Resident is the servers' memory afterwards, in bytes.
	Resident float64 `json:",omitzero"`
	// Note says how the measurement departs from the row's description.
	Note string `json:",omitzero"`
}
