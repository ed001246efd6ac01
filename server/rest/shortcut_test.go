package rest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

var plainSeeds = []string{
	"GET /a/b?_raw HTTP/1.1\r\nHost: h:1\r\naccept: */*\r\nConnection: keep-alive\r\n\r\n",
	"PUT /a/b?_acks=0 HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\nContent-Type: text/plain; x\r\n\r\nabcGET",
}

// checkAgreesWithNetHTTP requires that net/http reads in the same way whatever the shortcut takes.
func checkAgreesWithNetHTTP(t *testing.T, text string) (taken bool) {
	ours := newPlainRequest(t.Context(), &net.TCPAddr{})
	length, err := ours.read(bufio.NewReaderSize(strings.NewReader(text), maxPlainRequest))
	if err != nil {
		return false
	}
	source := strings.NewReader(text)
	rest := bufio.NewReader(source)
	theirs, err := http.ReadRequest(rest)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	view := func(r *http.Request) []any {
		body, _ := io.ReadAll(r.Body)
		header := maps.Clone(r.Header)
		header.Del("Host")
		return []any{r.Method, r.URL.Path, r.URL.RawQuery, r.Host, header, string(body), r.Close}
	}
	if got, want := view(ours.Request), view(theirs); !reflect.DeepEqual(got, want) || length != len(text)-rest.Buffered()-source.Len() {
		t.Fatalf("%q: got %q, want %q", text, got, want)
	}
	return true
}

func FuzzPlainRequest(f *testing.F) {
	for _, seed := range plainSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkAgreesWithNetHTTP(t, text) })
}

func TestPlainRequestsAgreeWithNetHTTP(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\r\n", "\n", "\r", " ", "\t", ":", "%41", "+", "0", "?", "/", "\x00", "é", "\r\nContent-Length: 1", "\r\nTransfer-Encoding: chunked"}
	taken := 0
	for range 50000 {
		text := plainSeeds[random.IntN(len(plainSeeds))]
		for range random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
		}
		if checkAgreesWithNetHTTP(t, text) {
			taken++
		}
	}
	if taken < 10000 {
		t.Errorf("only %d requests were plain", taken)
	}
}

func TestShortcutHandsOverInOrder(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, plain := w.(*plainResponse)
		w.Header().Set("Note", "a\r\nInjected: b")
		fmt.Fprint(w, r.URL.Path, " ", string(body))
		if r.URL.Path == "/chunks" {
			_ = http.NewResponseController(w).Flush()
		}
		fmt.Fprint(w, " ", plain)
	})
	listener, err := Listen("127.0.0.1:0", MaxConnections, nil)
	if err != nil {
		t.Fatal(err)
	}
	shortcut, server := NewShortcut(listener, handler, slog.Default()), NewServer(handler)
	go func() { _ = server.Serve(shortcut) }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(conn, "PUT /a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhi"+"GET /chunks HTTP/1.1\r\nHost: h\r\n\r\n"+
		"PUT /b HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nho\r\n0\r\n\r\n"+"GET /c HTTP/1.1\r\nHost: h\r\n\r\n")
	input := bufio.NewReader(conn)
	for _, want := range []string{"/a hi true", "/chunks  true", "/b ho false", "/c  false"} {
		response, err := http.ReadResponse(input, nil)
		if err != nil {
			t.Fatal(err)
		}
		if body, err := io.ReadAll(response.Body); err != nil || string(body) != want || response.Header.Get("Injected") != "" {
			t.Errorf("got %q, %v, %v; want %q", body, response.Header, err, want)
		}
	}
	if err := server.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	shortcut.Wait(context.Background())
}
