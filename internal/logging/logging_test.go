package logging

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeatsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log, err := New(&out, "json", slog.LevelInfo)
		if err != nil {
			t.Fatal(err)
		}
		for i := range 1000 {
			log.With("n", i).Warn("flood")
		}
		log.Warn("other")
		time.Sleep(window)
		log.Warn("flood")
		if text := out.String(); strings.Count(text, "\n") != burst+2 || !strings.Contains(text, `"repeats_held_back":995`) {
			t.Errorf("got:\n%s", text)
		}
	})
}

func TestParseLevel(t *testing.T) {
	for text, want := range map[string]slog.Level{"": slog.LevelInfo, "WARN": slog.LevelWarn, "error,zenoh=trace": slog.LevelDebug} {
		if got, err := ParseLevel(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if _, err := ParseLevel("loud"); err == nil {
		t.Error("an unknown level was accepted")
	}
}
