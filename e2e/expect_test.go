package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

// expectList requires that a default get returns exactly want, in any order.
func expectList(t *testing.T, client *testkit.Stock, selector string, want ...string) {
	t.Helper()
	if got := client.List(selector); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s: got %q, want %q", selector, got, want)
	}
}

// awaitList waits until a default get returns exactly want, in any order.
func awaitList(t *testing.T, client *testkit.Stock, selector string, want ...string) {
	t.Helper()
	want = append([]string{}, want...)
	slices.Sort(want)
	testkit.EventuallyEqual(t, want, func() []string { return client.List(selector) })
}

// expectError requires that the only reply is an error that holds text.
func expectError(t *testing.T, replies []testkit.Reply, text string) {
	t.Helper()
	if len(replies) != 1 || !replies[0].IsError || !strings.Contains(string(replies[0].Payload), text) {
		t.Fatalf("got %q, want one error that says %q", replies, text)
	}
}

// isAck reports whether replies acknowledge a write.
func isAck(replies []testkit.Reply) bool {
	return len(replies) == 1 && !replies[0].IsError && strings.HasPrefix(string(replies[0].Payload), `{"acks":`)
}

// putAcked writes text, and requires that one replica acknowledges it.
func putAcked(t *testing.T, client *testkit.Stock, key, value string) {
	t.Helper()
	replies := client.Query(testkit.Query{Selector: key + "?_op=put;_acks=1", Payload: []byte(value)})
	if !isAck(replies) {
		t.Fatalf("put %s: got %q, want an acknowledgement", key, replies)
	}
}

// pastEpoch is the origin of the explicit timestamps of putAt and deleteAt.
var pastEpoch = time.Now().Add(-time.Hour).Truncate(time.Second)

func putAt(second int, key, value string) testkit.Sample {
	at := pastEpoch.Add(time.Duration(second) * time.Second)
	return testkit.Sample{Key: key, Payload: []byte(value), Timestamp: testkit.Stamp(at)}
}

func deleteAt(second int, key string) testkit.Sample {
	sample := putAt(second, key, "")
	sample.Delete = true
	return sample
}
