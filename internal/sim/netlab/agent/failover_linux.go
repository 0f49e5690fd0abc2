package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/sim/netlab"
)

// Failover streams between two nodes that need one of two relays, and calls fail
// with the relay in use. It demands that nothing is lost, and that no other node
// is blamed. It returns the longest gap in the stream.
func Failover(lab *netlab.Lab, fail func(relay *Agent)) time.Duration {
	net := lab.Switch("198.51.100.0/24")
	relays := map[string]*Agent{"r1": Start(net.Host(11), "r1")}
	relays["r2"] = Start(net.Host(12), "r2", net.Addr(11))
	end := func(name string, n int) *Agent {
		host := net.Host(n)
		host.Firewall("meta l4proto udp drop", "ct state new drop")
		return Start(host, name, net.Addr(11))
	}
	sender, receiver := end("sender", 21), end("receiver", 22)
	for _, relay := range relays {
		sender.PathTo(relay)
		receiver.PathTo(relay)
	}
	sender.PathTo(receiver)

	// Enough that some are inside the relay when it fails.
	stream := sender.Stream(receiver, Load{Bytes: 16 << 10, Pause: time.Millisecond})
	stream.Await(200)
	path := sender.PathTo(receiver)
	if len(path) != 3 {
		lab.Must(fmt.Errorf("the stream takes the path %v, want one relay", path))
	}
	fail(relays[path[1]])
	// More than the sockets on the way can have held.
	stream.Await(1000)
	tally := stream.Finish()

	for _, a := range []*Agent{sender, receiver} {
		if troubles := slices.DeleteFunc(a.Troubles(), func(t string) bool { return t == path[1]+" failed" }); len(troubles) > 0 {
			a.must("failover", fmt.Errorf("it reports %q", troubles))
		}
	}
	return tally.LongestGap
}

// Crash fails a relay so that its kernel tells its peers.
func Crash(relay *Agent) { relay.Kill() }

// Silence fails a relay as a power cut does.
func Silence(relay *Agent) { relay.Host.Unplug() }
