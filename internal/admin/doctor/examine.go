package doctor

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/internal/admin/control"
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

	// Members dial one port, and the scout dials them from another. What a port
	// sends opens firewalls for replies, and they would look open to all.
	host, port := splitListen(cfg.Listen)
	scout, closeScout, err := open(ctx, cluster.Token, net.JoinHostPort(host, "0"), nil)
	if err != nil {
		return Report{}, err
	}
	defer closeScout()
	e := exam{cluster: cluster, scout: scout}
	var patient peer.ID
	if node, ok := e.nodeAt(ctx, host, port, status.Members); ok {
		patient = node.id
		e.Node, e.Port, e.Addrs = node.Name, port, node.Addrs
		if len(cfg.Advertise) > 0 {
			e.Addrs = withPort(cfg.Advertise, port)
		}
	} else {
		standIn, closeStandIn, err := open(ctx, cluster.Token, cfg.Listen, cfg.Advertise)
		if err != nil {
			return Report{}, err
		}
		defer closeStandIn()
		patient = standIn.ID()
		e.Port, e.Addrs = portOf(standIn), standIn.Contact().Addrs
	}

	members := slices.DeleteFunc(status.Members, func(m control.Member) bool { return m.ID == patient.String() })
	if err := e.run(ctx, patient, members); err != nil {
		return Report{}, err
	}
	e.judge()
	return e.Report, nil
}

// exam is a report in the making.
type exam struct {
	Report
	cluster control.Client
	scout   *link.Endpoint
}

func (e *exam) run(ctx context.Context, patient peer.ID, members []control.Member) error {
	var in, forwarded control.Reach
	var both errgroup.Group
	both.Go(func() (err error) {
		in, err = e.cluster.DialBack(ctx, patient, e.Addrs)
		return err
	})
	both.Go(func() (err error) {
		if e.dialAll(ctx, members); e.Outside != "" {
			forwarded, err = e.cluster.DialBack(ctx, patient, withPort([]string{e.Outside}, e.Port))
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
	e.Members = make([]Member, len(members))
	seen := make([]netip.AddrPort, len(members))
	var probes errgroup.Group
	probes.SetLimit(fanOut)
	for i, m := range members {
		probes.Go(func() error {
			e.Members[i] = Member{ID: m.ID, Name: m.Name, Addrs: m.Addrs}
			e.Members[i].Out, seen[i] = e.dial(ctx, m)
			return nil
		})
	}
	_ = probes.Wait() // a failed dial is a finding

	var outside netip.Addr
	seen = slices.DeleteFunc(seen, func(s netip.AddrPort) bool { return !s.IsValid() })
	if e.NAT, outside = classify(ownAddrs(), portOf(e.scout), seen); outside.IsValid() {
		e.Outside = outside.String()
	}
}

// dial returns the kinds of link that reach m and, if QUIC does, how m sees us.
func (e *exam) dial(ctx context.Context, m control.Member) (kinds []link.Kind, seen netip.AddrPort) {
	kinds = []link.Kind{}
	id, err := peer.Parse(m.ID)
	if err != nil {
		return kinds, seen
	}
	addrs := m.Addrs
	if m.Hops != nil && *m.Hops == 0 {
		// The seed may be known here by an address that it does not advertise.
		addrs = slices.Concat(addrs, e.cluster.Seeds)
	}
	var udp sync.WaitGroup
	udp.Go(func() {
		if at, err := e.scout.Observe(ctx, id, addrs); err == nil {
			seen = netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
		}
	})
	if conn, err := e.scout.DialOver(ctx, link.TCP, id, addrs, link.Probe); err == nil {
		conn.Close()
		kinds = append(kinds, link.TCP)
	}
	if udp.Wait(); seen.IsValid() {
		kinds = append(kinds, link.QUIC)
	}
	return kinds, seen
}

type localNode struct {
	control.Member
	id peer.ID
}

// nodeAt returns the member that listens on a port of this machine, if one does.
// Then it is the one to test: another port may be filtered differently.
func (e *exam) nodeAt(ctx context.Context, host string, port uint16, members []control.Member) (localNode, bool) {
	if port == 0 {
		return localNode{}, false
	}
	hosts := []string{host}
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		hosts = []string{"127.0.0.1"}
	}
	conn, err := e.scout.DialOver(ctx, link.TCP, peer.ID{}, withPort(hosts, port), link.Probe)
	if err != nil {
		return localNode{}, false
	}
	defer conn.Close()
	i := slices.IndexFunc(members, func(m control.Member) bool { return m.ID == conn.Peer.String() })
	if i < 0 {
		return localNode{}, false
	}
	return localNode{members[i], conn.Peer}, true
}

// open returns an endpoint that greets whoever dials it, and what closes it.
func open(ctx context.Context, token, listen string, advertise []string) (*link.Endpoint, func(), error) {
	endpoint, err := link.New(link.Config{Token: token})
	if err != nil {
		return nil, nil, err
	}
	if err := endpoint.Listen(listen, advertise); err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		endpoint.Serve(ctx, func(conn *link.Conn) {
			// The dialler hangs up first, as closing here could discard the greeting.
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			_, _ = conn.Read(make([]byte, 1))
		})
	})
	return endpoint, func() {
		stop()
		serving.Wait()
		endpoint.Close()
	}, nil
}
