package advanced_test

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/advanced"
)

func Example() {
	session, err := netcore.Open(context.Background(), netcore.DefaultConfig(netcore.Peer))
	if err != nil {
		panic(err)
	}
	defer session.Close()
	publisher, err := advanced.NewPublisher(session, "orders", advanced.PublisherConfig{Cache: 100})
	if err != nil {
		panic(err)
	}
	_ = publisher.Put([]byte("sent before anyone listened"))

	heard := make(chan string, 2)
	_, err = advanced.NewSubscriber(session, "orders", func(s *netcore.Sample) { heard <- string(s.Payload) }, advanced.SubscriberConfig{
		History: true,
		Recover: true,
		OnMiss:  func(m advanced.Miss) { fmt.Println(m.Count, "samples were lost") },
	})
	if err != nil {
		panic(err)
	}
	_ = publisher.Put([]byte("sent live"))
	fmt.Println(<-heard)
	fmt.Println(<-heard)
	// Output:
	// sent before anyone listened
	// sent live
}
