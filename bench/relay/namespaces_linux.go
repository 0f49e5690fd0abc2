package main

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/sim/netlab"
	"github.com/phx-grid/phx/internal/sim/netlab/agent"
)

func serveAsAgent() { agent.Main() }

func reportNamespaces(rounds, megabits int) {
	if err := netlab.Available(); err != nil {
		fatal(err)
	}
	reportChain(rounds, megabits)
	fmt.Println("The longest gap in a stream whose relay fails, with another at hand")
	fmt.Printf("  %-12s %v\n", "killed", failover(rounds, agent.Crash))
	fmt.Printf("  %-12s %v\n", "silent", failover(rounds, agent.Silence))
}

func reportChain(rounds, megabits int) {
	const hops, size = 4, 64 << 20
	lab := netlab.New(fatal)
	defer lab.Close()
	chain := startChain(lab, hops, megabits)
	deliver := func(hops int) times {
		if path := chain[0].PathTo(chain[hops]); len(path) != hops+1 {
			fatal(fmt.Errorf("the path is %v, want %d hops", path, hops))
		}
		return measure(rounds, func() time.Duration { return chain[0].Deliver(chain[hops], size) })
	}
	fmt.Printf("One message of %d MiB over links of %d Mbit/s, whose bare bytes take %.3f s\n", size>>20, megabits, 8e-6*size/float64(megabits))
	near, far := deliver(1), deliver(hops)
	fmt.Printf("  %-12s %v\n", "1 hop", near)
	fmt.Printf("  %-12s %v, %.2f times as long\n", fmt.Sprint(hops, " hops"), far, far.median().Seconds()/near.median().Seconds())
}

// startChain gives each hop a subnet of its own, and no host forwards packets.
func startChain(lab *netlab.Lab, hops, megabits int) []*agent.Agent {
	hosts := []*netlab.Host{lab.Host()}
	var subnets []*netlab.Switch
	for i := range hops {
		subnet := lab.Switch(fmt.Sprintf("10.0.%d.0/24", i))
		hosts[i].Plug(subnet, 1)
		hosts, subnets = append(hosts, subnet.Host(2)), append(subnets, subnet)
	}
	for _, h := range hosts {
		h.Throttle(megabits)
	}
	chain := []*agent.Agent{agent.Start(hosts[0], "0")}
	for i, h := range hosts[1:] {
		chain = append(chain, agent.Start(h, fmt.Sprint(i+1), subnets[i].Addr(1)))
	}
	return chain
}

func failover(rounds int, fail func(*agent.Agent)) times {
	return measure(rounds, func() time.Duration {
		lab := netlab.New(fatal)
		defer lab.Close()
		return agent.Failover(lab, fail)
	})
}
