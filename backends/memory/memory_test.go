package memory_test

import (
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Volume{New: func(*testing.T) func() (backends.Store, error) {
		return func() (backends.Store, error) { return memory.Open(), nil }
	}})
}
