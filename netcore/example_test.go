package netcore_test

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// local returns a session on a node with no links.
func local() *netcore.Session {
	return must.Get(netcore.Open(context.Background(), netcore.DefaultConfig(netcore.Peer)))
}

func Example() {
	ctx := context.Background()
	cfg := netcore.DefaultConfig(netcore.Router)
	cfg.Listen = []string{"tcp/127.0.0.1:0"}
	router := must.Get(netcore.Open(ctx, cfg))
	defer router.Close()
	must.Get(router.Queryable("room/*", func(q *netcore.Query) {
		_ = q.Reply(&netcore.Sample{Key: "room/1", Payload: []byte("21.5")})
	}))

	cfg = netcore.DefaultConfig(netcore.Client)
	cfg.Connect = router.Node().Locators()
	session := must.Get(netcore.Open(ctx, cfg))
	defer session.Close()
	for reply, err := range session.Get(ctx, "room/**") {
		if err != nil {
			fmt.Println("incomplete:", err)
			continue
		}
		fmt.Printf("%s is %s\n", reply.Key, reply.Payload)
	}
	fmt.Println("asked through a", session.Node().Neighbours()[0].Mode)
	// Output:
	// room/1 is 21.5
	// asked through a router
}

func ExampleSession_Subscribe() {
	session := local()
	defer session.Close()
	must.Get(session.Subscribe("room/*", func(s *netcore.Sample) {
		fmt.Printf("%v %s %q\n", s.Kind, s.Key, s.Payload) // s is borrowed: Clone it to keep it
	}))
	must.Do(session.Put("room/1", []byte("21.5"), netcore.WithEncoding(netcore.ParseEncoding("text/plain"))))
	must.Do(session.Delete("room/1"))
	// Output:
	// put room/1 "21.5"
	// delete room/1 ""
}

func ExampleSession_Publisher() {
	session := local()
	defer session.Close()
	publisher := must.Get(session.Publisher("room/1", netcore.WithQoS(netcore.QoS{Priority: netcore.RealTime})))
	matching := make(chan bool, 1)
	must.Get(publisher.OnMatching(func(m bool) { matching <- m }))
	fmt.Println("anyone listening:", publisher.Matching())

	must.Get(session.Subscribe("room/*", func(s *netcore.Sample) { fmt.Printf("heard %s\n", s.Payload) }))
	fmt.Println("anyone listening:", <-matching)
	must.Do(publisher.Put([]byte("21.5")))
	// Output:
	// anyone listening: false
	// anyone listening: true
	// heard 21.5
}

func ExampleQuery_Keep() {
	session := local()
	defer session.Close()
	must.Get(session.Queryable("square", func(q *netcore.Query) {
		q = q.Keep()
		go func() {
			defer q.Finish()
			_ = q.Reply(&netcore.Sample{Key: q.Key, Payload: []byte{q.Payload[0] * q.Payload[0]}})
		}()
	}))
	querier := must.Get(session.Querier("square"))
	for reply, err := range querier.Get(context.Background(), "", netcore.WithPayload([]byte{7})) {
		fmt.Println(must.Get(reply, err).Payload[0])
	}
	// Output: 49
}

func ExampleLiveliness() {
	session := local()
	defer session.Close()
	token := must.Get(session.Liveliness().Token("workers/7"))
	for reply, err := range session.Liveliness().Get(context.Background(), "workers/*") {
		fmt.Println("alive:", must.Get(reply, err).Key)
	}
	changes := make(chan *netcore.Sample, 1)
	must.Get(session.Liveliness().Subscribe("workers/*", func(s *netcore.Sample) { changes <- s }))
	must.Do(token.Close())
	change := <-changes
	fmt.Println(change.Kind, change.Key)
	// Output:
	// alive: workers/7
	// delete workers/7
}

func ExampleSession_OnConnectivity() {
	cfg := netcore.DefaultConfig(netcore.Router)
	cfg.Listen = []string{"tcp/127.0.0.1:0"}
	router := must.Get(netcore.Open(context.Background(), cfg))
	defer router.Close()
	events := make(chan netcore.Connectivity, 2)
	must.Get(router.OnConnectivity(func(c netcore.Connectivity) { events <- c }))

	cfg = netcore.DefaultConfig(netcore.Client)
	cfg.Connect = router.Node().Locators()
	must.Do(must.Get(netcore.Open(context.Background(), cfg)).Close())
	for range 2 {
		event := <-events
		fmt.Println(event.Neighbour.Mode, "connected:", event.Connected)
	}
	// Output:
	// client connected: true
	// client connected: false
}
