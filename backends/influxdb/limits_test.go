package influxdb

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

func TestFieldsForGraphsAreBounded(t *testing.T) {
	letters := func(n int) string { return strings.Repeat("x", n) }
	fields := func(payload string) []byte {
		g := graph{catalog: new(spool.Catalog)}
		return g.append(nil, &point{Event: &backends.Event{Value: backends.Value{Payload: []byte(payload)}}})
	}
	for limit, payloads := range map[int][]func(n int) string{
		maxGraphMembers: {func(n int) string { return "{" + strings.Repeat(`"a":null,`, n-1) + `"b":1}` }},
		maxGraphPayload: {func(n int) string { return fmt.Sprintf(`{"b":1,"c":%q}`, letters(n-len(`{"b":1,"c":""}`))) }},
		maxGraphName: {
			func(n int) string { return fmt.Sprintf(`{%q:1}`, letters(n)) },
			func(n int) string { return fmt.Sprintf(`{"b":%q}`, letters(n)) },
		},
	} {
		for _, payload := range payloads {
			if at, past := fields(payload(limit)), fields(payload(limit+1)); at == nil || past != nil {
				t.Errorf("%q at %d, and %q past it", at, limit, past)
			}
		}
	}
}

func TestALongKeyGetsAHashedMeasurement(t *testing.T) {
	for length, hashed := range map[int]bool{maxPlainName: false, maxPlainName + 1: true} {
		if name := new(database).measurementOf(strings.Repeat("k", length)); strings.HasPrefix(name, hashedPrefix) != hashed {
			t.Errorf("%d bytes: %.40s", length, name)
		}
	}
}

func TestAKeyGetsOnlySoManyFields(t *testing.T) {
	var known graphFields
	for i := range 64 + 1 {
		if admitted := known.admit(fmt.Append(nil, i)); admitted != (i < 64) {
			t.Errorf("field %d: %v", i+1, admitted)
		}
	}
	if !known.admit([]byte("0")) {
		t.Error("a known field is left out")
	}
}
