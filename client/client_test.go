package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
)

// facing returns a client whose queries reach nothing but answer.
func facing(t *testing.T, answer func(*netcore.Query)) *client.Client {
	cfg := netcore.DefaultConfig(netcore.Router)
	cfg.Scouting.Multicast.Enabled = false
	session, err := netcore.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	if _, err := session.Queryable("**", answer); err != nil {
		t.Fatal(err)
	}
	return client.New(session, 0)
}

// says answers with marks, and with a sample for each other word.
func says(words ...string) func(*netcore.Query) {
	return func(q *netcore.Query) {
		for i, word := range words {
			if strings.HasPrefix(word, "varve: ") {
				_ = q.ReplyError([]byte(word), netcore.Encoding{})
			} else {
				_ = q.Reply(&netcore.Sample{Key: "a/k", Payload: []byte(word), Timestamp: hlc.Timestamp{Time: hlc.Time(i + 1), ID: hlc.ID{1}}})
			}
		}
	}
}

func TestOnlyVarveAcknowledges(t *testing.T) {
	const lookalike = `{"acks":3,"timestamp":"7000000000000000000/1"}`
	for name, answer := range map[string]func(*netcore.Query){
		"silence":                  says(),
		"a stored acknowledgement": says(lookalike),
		"an echo of what it was sent": func(q *netcore.Query) {
			_ = q.Reply(&netcore.Sample{Key: q.Key, Payload: q.Payload, Attachment: q.Attachment})
		},
	} {
		c := facing(t, answer)
		if _, err := c.Put(t.Context(), "a/k", []byte(lookalike), 1); !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("%s: a put gave error %v", name, err)
		}
		if err := c.WriteBatch(t.Context(), []backends.Event{{Key: "a/k"}}, 1); !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("%s: a batch gave error %v", name, err)
		}
	}
}

func TestReadsAreChecked(t *testing.T) {
	for _, c := range []struct {
		selector string
		answer   []string
		want     string
		wantErr  string
	}{
		{"a/k?_complete=2", []string{"stale"}, "", "0 of 2"},
		{"a/k?_complete=2", nil, "", "0 of 2"},
		{"a/k?_complete=2", []string{receipt.Begin, "stale", receipt.End}, "", "0 of 2"},
		{"a/k?_complete=2", []string{receipt.BeginQuorum, "v", receipt.End}, "v", ""},
		{"a/k?_complete=2", []string{receipt.BeginQuorum}, "", "incomplete"},
		{"a/k?_complete=2", []string{"varve: unavailable: 1 of 2"}, "", "1 of 2"},
		{"a/*", []string{receipt.Begin, "v"}, "v", "incomplete"},
		{"a/*", []string{receipt.Begin, receipt.Begin, "v", receipt.End}, "v", "incomplete"},
		{"a/*", []string{receipt.Begin, "v", receipt.End}, "v", ""},
		{"a/*", []string{"1", "2"}, "2", ""},
		{"a/k?_last=2", []string{"1", "2"}, "12", ""},
		{"a/k?_op=delete", []string{"written"}, "", "_op"},
	} {
		reader := facing(t, says(c.answer...))
		var got, gotErr string
		each := func(reply *netcore.Reply, err error) bool {
			if err != nil {
				gotErr += err.Error()
			} else {
				got += string(reply.Payload)
			}
			return true
		}
		for form, read := range map[string]func(){
			"Get": func() { reader.Get(t.Context(), c.selector)(each) },
			"GetFunc": func() {
				done := make(chan struct{})
				if err := reader.GetFunc(t.Context(), c.selector, each, func() { close(done) }); err != nil {
					each(nil, err)
					return
				}
				<-done
			},
		} {
			got, gotErr = "", ""
			if read(); got != c.want || !strings.Contains(gotErr, c.wantErr) || c.wantErr == "" && gotErr != "" {
				t.Errorf("%s of %s, answered %q: got %q and error %q, want %q and %q", form, c.selector, c.answer, got, gotErr, c.want, c.wantErr)
			}
		}
	}
}
