package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func TestVerifyNamesOnlySoManyDamagedParts(t *testing.T) {
	site := testkit.NewSite(t, "fs")
	s := testkit.StartVarve(t, testkit.Storage("s", "k/**", testkit.Config{"volume": site.Volume}), site.Config)
	events, value := make([]backends.Event, 100+1), noise(1000)
	for i := range events {
		events[i].Key, events[i].Payload = fmt.Sprint("k/", i), value
	}
	session, c := dial(t, s)
	must.Pass(t, c.WriteBatch(t.Context(), events, 1))
	must.Pass(t, session.Close())
	spoil(t, s, site.Volume["dir"].(string), string(value))
	s.Start()
	result := s.CLI("verify")
	expectExit(t, result, 1, "is damaged")
	if named := strings.Count(result.Stdout, "cannot be read"); named != 100 {
		t.Errorf("%d keys are named: %.1000s", named, result.Stdout)
	}
}
