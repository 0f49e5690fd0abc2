package discovery_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
)

// One node joins another, and learns who it is.
func Example() {
	start := func(name string) (*routing.Overlay, *discovery.Membership) {
		net, err := routing.New(routing.Config{Listen: "127.0.0.1:0", Token: "secret"})
		if err != nil {
			panic(err)
		}
		members, err := discovery.New(net, discovery.Config{Name: name})
		if err != nil {
			panic(err)
		}
		net.Start()
		return net, members
	}
	seedNet, seed := start("seed")
	defer seedNet.Close()
	defer seed.Close()
	joinerNet, joiner := start("joiner")
	defer joinerNet.Close()
	defer joiner.Close()

	if err := joiner.Join(context.Background(), []string{seedNet.Addr()}); err != nil {
		panic(err)
	}
	for _, m := range joiner.Members() {
		if m.ID != joinerNet.ID() {
			fmt.Println(m.Name, "is", m.State)
		}
	}
	// Output: seed is alive
}
