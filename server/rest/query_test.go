package rest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

func TestALateErrorIsNeverPassedOffAsData(t *testing.T) {
	settings := netcore.DefaultConfig(netcore.Router)
	settings.Listen, settings.Scouting.Multicast.Enabled = nil, false
	node := must.Get(netcore.NewNode(settings))
	defer node.Close()
	value := bytes.Repeat([]byte("v"), 2*flushAt)
	must.Get(node.Session().Queryable("a/**", func(q *netcore.Query) {
		_ = q.Reply(&netcore.Sample{Key: "a/k", Payload: value}) // the responses show both
		_ = q.ReplyError([]byte("broken"), samplejson.Text)
	}))
	server := httptest.NewServer(NewHandler(Options{Node: node, QueryTimeout: time.Minute}))
	defer server.Close()

	for form, want := range map[string]struct {
		ending error
		text   string
	}{
		"_format=csv":   {io.ErrUnexpectedEOF, "key,value"},
		"_format=jsonl": {nil, `"key":"ERROR"`},
		"_raw":          {nil, string(value)}, // it is whole before the error comes
	} {
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/a/k?_time=[..]&"+form, nil))
		response, err := server.Client().Do(request)
		must.Pass(t, err)
		body, err := io.ReadAll(response.Body)
		must.Pass(t, response.Body.Close())
		reported := strings.Contains(string(body), "broken")
		if response.StatusCode != http.StatusOK || !errors.Is(err, want.ending) || !strings.Contains(string(body), want.text) || reported != (form == "_format=jsonl") {
			t.Errorf("%s gave %s and %.100q, which ended with %v", form, response.Status, body, err)
		}
	}
}
