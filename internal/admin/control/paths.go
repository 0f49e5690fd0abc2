package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// pingTimeout leaves time for dials, a punch and the search for relays.
	pingTimeout = 25 * time.Second
	// dialBackTimeout bounds a member's dials for a doctor.
	dialBackTimeout = 10 * time.Second
	// maxDialBacks bounds the dial-backs that a member runs at once.
	maxDialBacks = 16
	// maxDialBackAddrs bounds the addresses of each.
	maxDialBackAddrs = 64
	// dialBackFanOut keeps a large cluster's dials within the handshakes that the
	// dialled endpoint takes at once.
	dialBackFanOut = 64
)

func (s *Server) routes(context.Context, peer.ID, rpc.None) (Routes, error) {
	members := s.members.Members()
	names := make(map[peer.ID]string, len(members))
	for _, m := range members {
		names[m.ID] = m.Name
	}
	routes := []Route{}
	for _, m := range members {
		if m.ID == s.net.ID() || m.Role == discovery.Child {
			continue
		}
		route := Route{ID: m.ID.String(), Name: m.Name}
		if r, ok := s.net.Route(m.ID); ok {
			route.Hops, route.Via, route.Link = &r.Hops, cmp.Or(names[r.Via], r.Via.Short()), r.Link
			route.Backbone, route.RTTMicros = r.Backbone, r.RTT.Microseconds()
		}
		routes = append(routes, route)
	}
	slices.SortStableFunc(routes, func(a, b Route) int { return cmp.Compare(a.Name, b.Name) })
	return Routes{From: s.members.Self().Name, Routes: routes}, nil
}

// Ping is [Client.Ping] with this node for the seed.
func (s *Server) Ping(ctx context.Context, name string) (Path, error) {
	target, err := Find(s.members.Members(), name)
	if err != nil {
		return Path{}, err
	}
	if target.ID == s.net.ID() {
		return Path{Path: []string{target.Name}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	found, err := s.net.Ping(ctx, target.ID)
	if err != nil {
		return Path{}, fmt.Errorf("%s finds no path to %s (%w): run `phx doctor` on both machines", s.members.Self().Name, target.Name, err)
	}
	// A trace travels outside the flow, so it does not show that messages arrive.
	if _, err := call(ctx, s, ping, target.ID, rpc.None{}); err != nil {
		return Path{}, err
	}
	path := Path{Hops: len(found.Nodes) - 1, Link: found.Link, RTTMicros: found.RTT.Microseconds()}
	for _, id := range found.Nodes {
		path.Path = append(path.Path, s.member(id).Name)
	}
	return path, nil
}

// dialBackFromAll passes a dial-back on to every member, this one too.
func (s *Server) dialBackFromAll(ctx context.Context, _ peer.ID, to endpoint) (Reach, error) {
	var mu sync.Mutex
	reach := Reach{}
	cond.MapLimit(s.members.Members(), dialBackFanOut, func(m discovery.Member) error {
		ctx, cancel := context.WithTimeout(ctx, dialBackTimeout+callTimeout)
		defer cancel()
		kinds, err := dialBack.Call(ctx, s.net.RPC(), m.ID, to)
		if err == nil { // a member that fails is missing from reach
			mu.Lock()
			defer mu.Unlock()
			reach[m.ID.String()] = kinds
		}
		return err
	})
	return reach, nil
}

func (s *Server) dialBack(ctx context.Context, _ peer.ID, to endpoint) ([]link.Kind, error) {
	ctx, cancel := context.WithTimeout(ctx, dialBackTimeout)
	defer cancel()
	return s.net.DialBack(ctx, to.ID, to.Addrs[:min(len(to.Addrs), maxDialBackAddrs)]), nil
}
