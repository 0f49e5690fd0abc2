package discovery

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/wire"
)

// longestProbe is the most that memberlist waits for the answer to a ping.
const longestProbe = maxAwareness * probeInterval

// These begin a packet in memberlist's protocol, or a part of one.
const (
	gossipPing     = 0
	gossipAck      = 2
	gossipCompound = 7  // a count, two bytes of length for each part, and the parts
	gossipChecksum = 12 // four bytes, and a packet
)

// pings are those that memberlist may still be waiting on. Its Shutdown does not end
// the goroutines that wait, so a node that closes answers the pings itself.
type pings []ping

type ping struct {
	fields []byte
	sent   time.Time
}

// note keeps a packet if it is a ping. Gossip that rides along comes behind that.
func (ps *pings) note(packet []byte, now time.Time) {
	*ps = slices.DeleteFunc(*ps, func(p ping) bool { return now.Sub(p.sent) > longestProbe })
	r := wire.NewReader(packet)
	kind := r.Byte()
	if kind == gossipChecksum {
		r.Take(4)
		kind = r.Byte()
	}
	if kind == gossipCompound {
		r.Take(2 * uint64(r.Byte()))
		kind = r.Byte()
	}
	if kind == gossipPing {
		*ps = append(*ps, ping{r.Rest(), now})
	}
}

// answer repeats the ping's fields, of which memberlist reads only the number.
func (p ping) answer() []byte { return append([]byte{gossipAck}, p.fields...) }
