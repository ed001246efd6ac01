package limits

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
)

func TestALargeValueIsHeldOnlyAFewTimes(t *testing.T) {
	value := noise(soak.Size(64, 256) * mebibyte)
	times := func(n float64) float64 { return 80*mebibyte + n*float64(len(value)) }
	put := func(t *testing.T, s *testkit.Server) {
		_, c := dial(t, s)
		must.Get(c.Put(t.Context(), "k/large", value, 1))
	}
	for name, way := range map[string]struct {
		flags   []string
		write   func(*testing.T, *testkit.Server)
		copies  float64
		durable bool
	}{
		"memory":  {[]string{"--volume", "memory"}, put, 2.2, false},
		"history": {[]string{"--history"}, put, 14, true}, // Pebble's copies, even if none is collected in time
		"published": {[]string{"--volume", "memory"}, func(t *testing.T, s *testkit.Server) {
			session, c := dial(t, s)
			must.Pass(t, session.Put("k/large", value))
			must.Get(c.Put(t.Context(), "k/after", nil, 1))
		}, 2.2, false},
		"HTTP": {[]string{"--volume", "memory"}, func(t *testing.T, s *testkit.Server) {
			if status, answer := s.HTTP(http.MethodPut, "/k/large", string(value)); status != http.StatusOK {
				t.Fatal(answer)
			}
		}, 2.2, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.Serve(t, append(way.flags, "--store", "k/**")...)
			way.write(t, s)
			if way.durable {
				awaitFlush(t, s, len(value))
			}
			checkPeak(t, s, "writing", times(way.copies))
			if way.durable {
				s.Restart()
			}
			_, c := dial(t, s)
			var got []byte
			for reply, err := range c.Get(t.Context(), "k/large") {
				got = must.Get(reply, err).Payload
			}
			if !bytes.Equal(got, value) {
				t.Error("other bytes came back")
			}
			checkPeak(t, s, "reading", times(3.2))
		})
	}
}

// awaitFlush waits until Pebble has written its tables, and the node has given back the memory.
func awaitFlush(t *testing.T, s *testkit.Server, size int) {
	testkit.EventuallyEqual(t, true, func() bool { return must.Get(s.Memory("VmRSS:")) < float64(size+size/2) || rig.Race() })
}
