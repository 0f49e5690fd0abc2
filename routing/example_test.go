package routing_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// Two nodes make a link, and one sends the other a message.
func Example() {
	received := make(chan string, 1)
	start := func() *routing.Overlay {
		o, err := routing.New(routing.Config{Listen: "127.0.0.1:0", Token: "secret"})
		if err != nil {
			panic(err)
		}
		o.Handle(routing.ChannelJobs, routing.Handler{Receive: func(_ peer.ID, head, body []byte) {
			received <- fmt.Sprintf("%s: %s", head, body)
		}})
		o.Start()
		return o
	}
	a, b := start(), start()
	defer a.Close()
	defer b.Close()

	if _, err := a.Connect(context.Background(), b.ID(), b.Addr()); err != nil {
		panic(err)
	}
	a.Send(b.ID(), routing.ChannelJobs, []byte("greeting"), []byte("hello"))
	fmt.Println(<-received)
	// Output: greeting: hello
}
