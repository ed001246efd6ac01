package fault

import (
	"errors"
	"fmt"
	"testing"

	"github.com/varve-io/varve/backends"
)

func TestKindsSurviveTheWire(t *testing.T) {
	for kind, err := range map[Kind]error{
		Invalid: fmt.Errorf("storage s: %w", Invalid.Errorf("bad: %d", 1)),
		Full:    fmt.Errorf("write: %w", backends.ErrFull),
		Failed:  errors.New("other"),
	} {
		if got := Parse(Text(err)); !errors.Is(got, kind) || got.Error() != err.Error() {
			t.Errorf("%v came back as %v (%v)", err, got, KindOf(got))
		}
	}
	if err := Parse([]byte("invalid: an application's")); err != nil {
		t.Errorf("got %v", err)
	}
}
