package doctor

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// timeout ends the wait for a seed that hangs. A thousand members that all
	// drop packets take less.
	timeout = 3 * time.Minute
	// fanOut is how many members are probed at once.
	fanOut = 64
)

// Config says which port to test. Its fields are those of a node.
type Config struct {
	Listen    string
	Advertise []string
}

// Examine tests the connections between this machine and each member.
func Examine(ctx context.Context, cluster control.Client, cfg Config) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, err := cluster.Status(ctx)
	if err != nil {
		return Report{}, err
	}

	// Members dial one port, and the prober dials them from another. Sending from the
	// port under test would open firewalls for the replies, and so spoil the test.
	host, port, err := link.SplitAddr(cfg.Listen, link.DefaultPort)
	if err != nil {
		return Report{}, err
	}
	prober, closeProber, err := open(ctx, cluster.Token, net.JoinHostPort(host, "0"), nil)
	if err != nil {
		return Report{}, err
	}
	defer closeProber()
	e := exam{cluster: cluster, prober: prober}
	node, target := e.nodeAt(ctx, host, port, status.Members)
	if node != nil {
		e.Node, e.Port, e.Addrs = node.Name, port, node.Addrs
		if len(cfg.Advertise) > 0 {
			e.Addrs = withPort(cfg.Advertise, port)
		}
	} else {
		listener, closeListener, err := open(ctx, cluster.Token, cfg.Listen, cfg.Advertise)
		if err != nil {
			return Report{}, err
		}
		defer closeListener()
		target = listener.ID()
		e.Port, e.Addrs = portOf(listener), listener.Contact().Addrs
	}

	members := slices.DeleteFunc(status.Members, func(m control.Member) bool { return m.ID == target.String() })
	if err := e.run(ctx, target, members); err != nil {
		return Report{}, err
	}
	e.judge()
	return e.Report, nil
}

// exam fills in a report.
type exam struct {
	Report
	cluster control.Client
	prober  *link.Endpoint
}

func (e *exam) run(ctx context.Context, target peer.ID, members []control.Member) error {
	var in, forwarded control.Reach
	var both errgroup.Group
	both.Go(func() (err error) {
		in, err = e.cluster.DialBack(ctx, target, e.Addrs)
		return err
	})
	both.Go(func() (err error) {
		if e.dialAll(ctx, members); e.Outside != "" {
			forwarded, err = e.cluster.DialBack(ctx, target, withPort([]string{e.Outside}, e.Port))
		}
		return err
	})
	if err := cmp.Or(both.Wait(), ctx.Err()); err != nil {
		return err
	}
	for i := range e.Members {
		m := &e.Members[i]
		kinds, reported := in[m.ID]
		m.In, m.Silent = append([]link.Kind{}, kinds...), !reported
		// UDP may have come through a hole that a running node has punched.
		e.Forwarded = e.Forwarded || slices.Contains(forwarded[m.ID], link.TCP)
	}
	slices.SortStableFunc(e.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// dialAll finds what this machine reaches, and how it looks from there.
func (e *exam) dialAll(ctx context.Context, members []control.Member) {
	e.Members = cond.MapLimit(members, fanOut, func(m control.Member) Member { return e.dial(ctx, m) })
	var seen []netip.AddrPort
	for _, m := range e.where(func(m Member) bool { return m.seen.IsValid() }) {
		seen = append(seen, m.seen)
	}
	var outside netip.Addr
	if e.NAT, outside = classify(ownAddrs(), portOf(e.prober), seen); outside.IsValid() {
		e.Outside = outside.String()
	}
}

// dial finds the kinds of link that reach m. A failed dial is a finding, and no error.
func (e *exam) dial(ctx context.Context, m control.Member) Member {
	found := Member{ID: m.ID, Name: m.Name, Addrs: m.Addrs, Out: []link.Kind{}}
	id, err := peer.Parse(m.ID)
	if err != nil {
		return found
	}
	addrs := m.Addrs
	if m.Hops != nil && *m.Hops == 0 {
		// The seed may be known here by an address that it does not advertise.
		addrs = slices.Concat(addrs, e.cluster.Seeds)
	}
	var udp sync.WaitGroup
	udp.Go(func() {
		if at, err := e.prober.Observe(ctx, id, addrs); err == nil {
			found.seen = netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
		}
	})
	if conn, err := e.prober.DialOver(ctx, link.TCP, id, addrs, link.Probe); err == nil {
		conn.Close()
		found.Out = append(found.Out, link.TCP)
	}
	if udp.Wait(); found.seen.IsValid() {
		found.Out = append(found.Out, link.QUIC)
	}
	return found
}

// nodeAt returns the member that listens on a port of this machine, or nil.
// Such a member is the one to test: another port may be filtered differently.
func (e *exam) nodeAt(ctx context.Context, host string, port uint16, members []control.Member) (*control.Member, peer.ID) {
	if port == 0 {
		return nil, peer.ID{}
	}
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	conn, err := e.prober.DialOver(ctx, link.TCP, peer.ID{}, withPort([]string{host}, port), link.Probe)
	if err != nil {
		return nil, peer.ID{}
	}
	defer conn.Close()
	for _, m := range members {
		if m.ID == conn.Peer.String() {
			return &m, conn.Peer
		}
	}
	return nil, peer.ID{}
}

// open returns an endpoint that accepts whoever dials it, and the function that closes it.
func open(ctx context.Context, token, listen string, advertise []string) (*link.Endpoint, func(), error) {
	endpoint, err := link.New(link.Config{Token: token})
	if err != nil {
		return nil, nil, err
	}
	if err := endpoint.Listen(listen, advertise); err != nil {
		return nil, nil, err
	}
	stop := cond.Go(ctx, func(ctx context.Context) {
		endpoint.Serve(ctx, func(conn *link.Conn) {
			// The dialler hangs up first, as closing here could discard the greeting.
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			_, _ = conn.Read(make([]byte, 1))
		})
	})
	return endpoint, func() {
		stop()
		endpoint.Close()
	}, nil
}

// withPort completes the addresses that name no port.
func withPort(addrs []string, port uint16) []string {
	var complete []string
	for _, addr := range addrs {
		if host, port, err := link.SplitAddr(addr, port); err == nil {
			addr = net.JoinHostPort(host, strconv.Itoa(int(port)))
		}
		complete = append(complete, addr)
	}
	return complete
}

// ownAddrs returns the addresses of this machine's interfaces.
func ownAddrs() []netip.Addr {
	var own []netip.Addr
	addrs, _ := net.InterfaceAddrs() // without them, every address looks translated
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

func portOf(e *link.Endpoint) uint16 {
	_, port, _ := link.SplitAddr(e.Addr(), 0) // it is the address of a socket
	return port
}
