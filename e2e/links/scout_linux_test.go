package links

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/scouting"
	"github.com/varve-io/varve/netcore/wire"
)

func TestOnlySoManyScoutsAreAnsweredInASecond(t *testing.T) {
	isolated(t, func(t *testing.T) {
		group := netip.MustParseAddrPort("224.0.0.224:7446")
		responder := must.Get(scouting.NewResponder(scouting.Config{Address: group.String(), Interface: "lan"}))
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		running.Go(func() {
			second := 0 // the locators are asked for once in each
			responder.Run(ctx, hlc.ID{1}, wire.Router, func() []string {
				second++
				return []string{fmt.Sprint("tcp/", lan, ":", second)}
			})
		})

		socket := must.Get(link.GroupSender(must.Get(link.MulticastInterfaces(group.Addr(), "lan"))[0], 1))
		defer socket.Close()
		scout, buffer := (&wire.Scout{Version: wire.Version, Modes: wire.Router}).Append(nil), make([]byte, 1<<10)
		answers := map[string]int{}
		for full := ""; ctx.Err() == nil; {
			must.Get(socket.WriteToUDPAddrPort(scout, group))
			must.Do(socket.SetReadDeadline(time.Now().Add(50 * time.Millisecond)))
			n, err := socket.Read(buffer)
			if err != nil {
				continue
			}
			var hello wire.Hello
			must.Get(hello.Decode(buffer[:n]))
			second := hello.Locators[0]
			if answers[second]++; answers[second] >= 1000 {
				full = second
			} else if full != "" {
				break
			}
		}
		if ctx.Err() != nil || slices.Max(slices.Collect(maps.Values(answers))) != 1000 {
			t.Errorf("the answers of each second are %v", answers)
		}
	})
}
