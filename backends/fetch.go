package backends

import "iter"

// Fetcher is a Reader whose values may lie far away. A walk over many records
// reads their Heads and passes those that it wants through Fetch, which spares
// it a request for each.
type Fetcher interface {
	// Fetch yields the same records with their values. It reads ahead.
	Fetch(heads iter.Seq2[*Event, error]) iter.Seq2[*Event, error]
}
