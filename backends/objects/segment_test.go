package objects

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

// sampleSegment has a key whose events span several blocks.
func sampleSegment(t testing.TB) (s segment, object, heads, index []byte) {
	var long []*backends.Event
	for i := range 300 {
		at := hlc.Timestamp{Time: hlc.Time(i), ID: hlc.ID{1}}
		long = append(long, &backends.Event{Key: "a", Timestamp: at, Value: backends.Value{Payload: []byte(strings.Repeat("x", 1000))}})
	}
	short := []*backends.Event{{Key: "b", Kind: backends.Delete, Timestamp: hlc.Timestamp{Time: 5, ID: hlc.ID{2}}}}
	object = packSegment(&s, slices.Values([][]*backends.Event{long, short}))
	heads, err := unpack("", object[s.heads:s.index])
	if err == nil {
		index, err = unpack("", object[s.index:])
	}
	if err != nil {
		t.Fatal(err)
	}
	return s, object, heads, index
}

func TestTheIndexLeadsToEveryHead(t *testing.T) {
	s, object, heads, index := sampleSegment(t)
	runs, err := s.decodeIndex(index)
	if err != nil || len(runs) < 5 {
		t.Fatalf("got %d runs, %v", len(runs), err)
	}
	found := 0
	err = s.eachHead(heads, func(h *spool.Head) error {
		r := runsFrom(runs, h.Key, h.Timestamp)[0]
		block, err := unpack("", object[r.offset:r.offset+r.length])
		if err != nil {
			return err
		}
		return r.eachEvent(block, func(e *backends.Event) bool {
			if e.Timestamp == h.Timestamp && e.Kind == h.Kind && spool.ValueSize(e) == h.ValueSize {
				found++
			}
			return true
		})
	})
	if err != nil || found != 301 || s.events != 301 {
		t.Errorf("found %d of %d events, %v", found, s.events, err)
	}
}

// FuzzSegment takes the bytes for each unpacked part in turn.
func FuzzSegment(f *testing.F) {
	s, _, heads, index := sampleSegment(f)
	f.Add(heads[:100])
	f.Add(index)
	f.Fuzz(func(t *testing.T, part []byte) {
		count := 0
		if _ = s.eachHead(part, func(*spool.Head) error { count++; return nil }); count > len(part) {
			t.Fatalf("%d bytes gave %d heads", len(part), count)
		}
		runs, _ := s.decodeIndex(part)
		for _, r := range runs {
			if r.offset+r.length > s.heads {
				t.Fatalf("the run %+v lies outside the blocks", r)
			}
			_ = r.eachEvent(part, func(*backends.Event) bool { return true })
		}
	})
}

func TestEachKeyIsOnThePageThatTheCatalogNames(t *testing.T) {
	var s segment
	var keys [][]*backends.Event
	for i := range 3000 {
		key := fmt.Sprintf("k/%04d", i/2) + strings.Repeat("/x", i%2) // one starts with the other
		keys = append(keys, []*backends.Event{{Key: key, Timestamp: hlc.Timestamp{Time: 1, ID: hlc.ID{1}}}})
	}
	object := packSegment(&s, slices.Values(keys))
	s = decodeSegment(nil, s.encode())
	pages := map[int64][]run{}
	for _, events := range keys {
		from, to := s.page(events[0].Key)
		if pages[from] == nil {
			pages[from] = must.Get(s.decodeIndex(must.Get(unpack("", object[from:to]))))
		}
		if runs := runsFrom(pages[from], events[0].Key, events[0].Timestamp); len(runs) == 0 || runs[0].key != events[0].Key {
			t.Fatalf("%s is not on the page at %d", events[0].Key, from)
		}
	}
	if whole := must.Get(s.decodeIndex(must.Get(unpack("", object[s.index:])))); len(pages) < 5 || len(whole) != len(keys) {
		t.Errorf("%d pages list %d keys", len(pages), len(whole))
	}
}
