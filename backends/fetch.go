package backends

import "iter"

// Fetcher is a Reader whose values may lie far away.
type Fetcher interface {
	// Fetch yields the same records with their values. It reads ahead.
	Fetch(heads iter.Seq2[*Event, error]) iter.Seq2[*Event, error]
}

// Walk yields the records that walk passes to yield, from a cursor of r, and then
// the cursor's error. Walk returns false if yield did. Of a Fetcher it takes only
// the values of those records, and many in one request.
func Walk(r Reader, detail Detail, walk func(records Cursor, yield func(*Event, error) bool) bool) iter.Seq2[*Event, error] {
	if far, ok := r.(Fetcher); ok && detail == Values {
		return far.Fetch(Walk(r, Heads, walk))
	}
	return func(yield func(*Event, error) bool) {
		records, err := r.Records(detail)
		if err != nil {
			yield(nil, err)
		} else if !walk(records, yield) {
			_ = records.Close() // the caller has all that it wanted
		} else if err := records.Close(); err != nil {
			yield(nil, err)
		}
	}
}
