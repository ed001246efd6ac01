package netcore_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
)

func TestClosingQUICBeforeAllWasReadIsAnError(t *testing.T) {
	authority := must.Get(rig.NewAuthority(t.TempDir()))
	certificate, key, err := authority.Issue("router")
	must.Pass(t, err)
	cfg := netcore.DefaultConfig(netcore.Router)
	cfg.Listen = []string{"quic/127.0.0.1:0"}
	cfg.Transport.Link.TLS = link.TLS{ListenCertificate: link.PEM{File: certificate}, ListenKey: link.PEM{File: key}}
	router := must.Get(netcore.Open(t.Context(), cfg))
	defer router.Close()
	entered, resume := make(chan struct{}, 2), make(chan struct{})
	defer close(resume)
	must.Get(router.Subscribe("k", func(*netcore.Sample) { entered <- struct{}{}; <-resume }))

	cfg = netcore.DefaultConfig(netcore.Client)
	cfg.Connect, cfg.Transport.Link.TLS.RootCA, cfg.Transport.StallTimeout = router.Node().Locators(), link.PEM{File: authority.File}, 50*time.Millisecond
	client := must.Get(netcore.Open(t.Context(), cfg))
	must.Pass(t, client.Put("k", nil))
	<-entered
	must.Pass(t, client.Put("k", nil))
	if err := client.Close(); !errors.Is(err, netcore.ErrDropped) {
		t.Errorf("got %v", err)
	}
}
