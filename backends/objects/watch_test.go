package objects

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/must"
)

// listing is a bucket that names its objects and then fails, before the part of
// a comparison that needs a stored catalog.
type listing struct {
	Bucket
	objects []Object
}

var errListed = errors.New("all are listed")

func (l listing) List(_ context.Context, _ string, visit func(Object) error) error {
	for _, o := range l.objects {
		must.Do(visit(o))
	}
	return errListed
}

// note lists count new objects of one size.
func note(t *testing.T, count int, size int64) *watch {
	var bucket listing
	catalog := new(spool.Catalog)
	for i := range count {
		o := Object{Name: fmt.Sprint("k/", i), Version: "1", Size: size}
		bucket.objects = append(bucket.objects, o)
		catalog.Set(recordSpace+o.Name, nil)
	}
	a := &Archive{bucket: bucket}
	a.storage.KeyExpr = "k/**"
	if err := a.compare(t.Context(), catalog); !errors.Is(err, errListed) {
		t.Fatal(err)
	}
	return &a.watch
}

func TestOneListingNotesOnlySoManyChanges(t *testing.T) {
	for count, more := range map[int]bool{100_000: false, 100_001: true} {
		if w := note(t, count, 1); len(w.findings) != 100_000 || w.truncated != more {
			t.Errorf("of %d changes %d were noted, and more are expected: %v", count, len(w.findings), w.truncated)
		}
	}
}

func TestAnObjectTooLargeToStoreIsNoKey(t *testing.T) {
	for size, want := range map[int64]int{512<<20 - 64_000: 1, 512<<20 - 64_000 + 1: 0} {
		if got := len(note(t, 1, size).findings); got != want {
			t.Errorf("%d bytes: %d keys", size, got)
		}
	}
}
