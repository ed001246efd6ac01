// Durable follows a stream of orders with netcore/advanced: a late subscriber
// replays what came before it, recovers from a cut link, and is told of the
// orders that a longer cut lost. The varve between them stores nothing.
//
//	go run ./examples/durable
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/varve-io/varve/examples/internal/stage"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/advanced"
)

const (
	key   = "orders/new"
	cache = 8
)

// till publishes numbered orders.
type till struct {
	session   *netcore.Session
	publisher *advanced.Publisher
	last      int
}

func (t *till) sell(ctx context.Context, count int) error {
	fmt.Printf("  till:    sends orders %d to %d\n", t.last+1, t.last+count)
	for range count {
		t.last++
		if err := t.publisher.Put(fmt.Append(nil, t.last)); err != nil {
			return err
		}
	}
	return stage.RoundTrip(ctx, t.session, key)
}

// kitchen hears of each order, or of its loss, in sequence.
type kitchen chan string

func (k kitchen) subscribe(session *netcore.Session) error {
	_, err := advanced.NewSubscriber(session, key, func(s *netcore.Sample) { k <- string(s.Payload) }, advanced.SubscriberConfig{
		History: true, LatePublishers: true, Recover: true,
		OnMiss: func(m advanced.Miss) { k <- fmt.Sprintf("(missed %d)", m.Count) },
	})
	return err
}

// expect fails unless the kitchen hears of exactly so many lost orders, and
// then gets those from first to last.
func (k kitchen) expect(missed, first, last int) error {
	var want []string
	if missed > 0 {
		want = append(want, fmt.Sprintf("(missed %d)", missed))
	}
	for order := first; order <= last; order++ {
		want = append(want, fmt.Sprint(order))
	}
	fmt.Print("  kitchen: gets")
	defer fmt.Println()
	for _, next := range want {
		select {
		case got := <-k:
			fmt.Print(" ", got)
			if got != next {
				return fmt.Errorf("the kitchen got %s in place of %s", got, next)
			}
		case <-time.After(rig.Patience):
			return fmt.Errorf("the kitchen never got %s", next)
		}
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	router, err := stage.New()
	if err != nil {
		return err
	}
	defer router.Close()
	if err := router.Start(); err != nil {
		return err
	}
	link, err := rig.NewRelay(router.Address)
	if err != nil {
		return err
	}
	defer link.Close()

	fmt.Printf("A till publishes on %s, and keeps its last %d orders. Nobody listens yet.\n", key, cache)
	t, err := openTill(ctx, router)
	if err != nil {
		return err
	}
	if err := t.sell(ctx, 5); err != nil {
		return err
	}

	fmt.Println("\nThe kitchen subscribes late, and replays them.")
	session, err := router.Join(ctx, netcore.Client, func(c *netcore.Config) { c.Connect = []string{link.Endpoint} })
	if err != nil {
		return err
	}
	k := make(kitchen, 64)
	if err := k.subscribe(session); err != nil {
		return err
	}
	if err := k.expect(0, 1, t.last); err != nil {
		return err
	}

	for _, cut := range []struct {
		story  string
		orders int
	}{
		{"The kitchen's link is cut. When it returns, the till still has all that the kitchen lacks.", 6},
		{"A longer cut outlasts the till's cache. The kitchen is told how many orders are gone.", 20},
	} {
		fmt.Println("\n" + cut.story)
		link.Cut()
		if err := t.sell(ctx, cut.orders); err != nil {
			return err
		}
		link.Heal()
		kept := min(cut.orders, cache)
		if err := k.expect(cut.orders-kept, t.last-kept+1, t.last); err != nil {
			return err
		}
	}

	fmt.Println("\nThe stream goes on, with nothing repeated.")
	if err := t.sell(ctx, 2); err != nil {
		return err
	}
	return k.expect(0, t.last-1, t.last)
}

func openTill(ctx context.Context, router *stage.Stage) (*till, error) {
	session, err := router.Join(ctx, netcore.Client)
	if err != nil {
		return nil, err
	}
	// The heartbeat reveals a loss even if no later order follows it.
	publisher, err := advanced.NewPublisher(session, key, advanced.PublisherConfig{
		Cache: cache, Heartbeat: 200 * time.Millisecond, Detectable: true,
	})
	return &till{session: session, publisher: publisher}, err
}
