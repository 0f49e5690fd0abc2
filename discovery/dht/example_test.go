package dht_test

import (
	"context"
	"fmt"
	"log"

	"github.com/phx-grid/phx/discovery/dht"
	"github.com/phx-grid/phx/phoenix"
)

func Example() {
	ctx := context.Background()
	server, err := dht.Serve(ctx, dht.ServerConfig{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()

	// The first node founds the cluster, and the second finds it.
	lab := dht.Cluster{Name: "lab", Rendezvous: []string{server.Addr()}}
	for range 2 {
		node, err := phoenix.Start(ctx, phoenix.Config{Rendezvous: lab, Listen: "127.0.0.1:0", Token: "secret"})
		if err != nil {
			log.Panic(err)
		}
		defer node.Close()
		fmt.Println(len(node.Members()))
	}
	// Output:
	// 1
	// 2
}
