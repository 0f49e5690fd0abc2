//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/sim/netlab"
)

// network is members in namespaces, and a source in one more.
type network struct {
	*cluster
	source *netlab.Host
	trunk  netlab.Trunk
}

// inNetwork calls f with a network whose members are in the source's site, or in the
// other if far says so.
func (b bench) inNetwork(ctx context.Context, far func(member int) bool, f func(network) error) (err error) {
	if err := netlab.Available(); err != nil {
		return err
	}
	type labError struct{ error }
	defer func() {
		if p := recover(); p != nil {
			failure, ok := p.(labError)
			if err = failure.error; !ok {
				panic(p)
			}
		}
	}()
	lab := netlab.New(func(err error) { panic(labError{err}) })
	defer lab.Close()
	var n network
	if n.cluster, err = b.newCluster(ctx); err != nil {
		return err
	}
	defer n.close()

	home := lab.Switch("10.0.0.0/16")
	away, trunk := home.Extend(b.trunkMbits)
	n.source, n.trunk = home.Host(2), trunk
	n.asker = n.source
	n.source.Throttle(b.megabits)
	for i := range b.hosts {
		site := home
		if far(i) {
			site = away
		}
		h := site.Host(3 + i)
		h.Throttle(b.megabits)
		lab.Must(n.join(h.Do, "--listen", ":0"))
	}
	lab.Must(n.settle(ctx))
	lab.Must(n.makeFile(b.mebibytes << 20))
	return f(n)
}

// readings has a value for each round. All but the seconds are in copies of the file.
type readings struct{ seconds, sent, crossed []float64 }

func (n network) measure(ctx context.Context, members int, r *readings) error {
	sent, crossed := n.source.Sent(), n.trunk.Carried()
	seconds, err := n.copy(ctx, n.source.Do, members)
	r.seconds = append(r.seconds, seconds)
	r.sent = append(r.sent, float64(n.source.Sent()-sent)/float64(len(n.content)))
	r.crossed = append(r.crossed, float64(n.trunk.Carried()-crossed)/float64(len(n.content)))
	return err
}

func (b bench) oneSite(ctx context.Context) error {
	fmt.Printf("phx cp of %d MiB among hosts of %d Mbit/s\n", b.mebibytes, b.megabits)
	return b.inNetwork(ctx, func(int) bool { return false }, func(n network) error {
		var one, all readings
		for range b.rounds {
			if err := n.measure(ctx, 1, &one); err != nil {
				return err
			}
			if err := n.measure(ctx, b.hosts, &all); err != nil {
				return err
			}
		}
		fmt.Printf("  to 1   %s; the source sends %s\n", spread(one.seconds, "s"), spread(one.sent, "copies"))
		fmt.Printf("  to %-3d %s; the source sends %s\n", b.hosts, spread(all.seconds, "s"), spread(all.sent, "copies"))
		fmt.Printf("  all take %.2f times as long as one (target: under 1.5)\n", rig.Median(all.seconds)/rig.Median(one.seconds))
		return nil
	})
}

func (b bench) twoSites(ctx context.Context) error {
	b.megabits = 4 * b.trunkMbits
	fmt.Printf("To %d hosts of %d Mbit/s in two sites, with %d Mbit/s between those (target: under 1.3 copies cross)\n", b.hosts, b.megabits, b.trunkMbits)
	shuffled := rand.New(rand.NewPCG(1, 2)).Perm(b.hosts)
	for _, layout := range []struct {
		name string
		far  func(int) bool
	}{
		{"addresses by site", func(i int) bool { return i >= b.hosts/2 }},
		{"addresses shuffled", func(i int) bool { return shuffled[i] >= b.hosts/2 }},
		{"addresses alternate", func(i int) bool { return i%2 == 0 }},
	} {
		var r readings
		err := b.inNetwork(ctx, layout.far, func(n network) (err error) {
			for i := 0; i < b.rounds && err == nil; i++ {
				err = n.measure(ctx, b.hosts, &r)
			}
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("  %-20s %s cross in %s; the source sends %s\n", layout.name, spread(r.crossed, "copies"), spread(r.seconds, "s"), spread(r.sent, "copies"))
	}
	return nil
}
