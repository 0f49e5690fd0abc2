package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// A stop has two steps, both led by the seed. First every member halts: it ends
// its jobs and takes no more, so that nothing is left to hand over. Then the
// members leave, the farthest first, so that none loses its relay. A member that
// has halted also leaves when the seed has gone, so no stop is left half done.

// ErrStopped is why the jobs of a cluster end when it is stopped.
var ErrStopped = fmt.Errorf("%w: `phx stop` has ended the cluster", cell.ErrCanceled)

const (
	// guestGrace is the time that commands and programs get to see their work
	// end, and to tell their users so.
	guestGrace = 3 * time.Second
	// waveTimeout bounds the wait for the members at one distance. It is a little
	// more than a leave takes at most by default.
	waveTimeout = 30 * time.Second
	// newcomerWait bounds each wait for nodes that have just joined to become members. The
	// answer to a halt includes one, so it must stay well below callTimeout.
	newcomerWait = 2 * time.Second
	stopFanOut   = 256
)

// Stopping returns a channel that is closed when the node has halted.
func (s *Server) Stopping() <-chan struct{} { return s.stopping }

// halt ends the node's jobs, and has it take no more. It does not block.
func (s *Server) halt(seed peer.ID) {
	s.mu.Lock()
	if s.haltedBy == (peer.ID{}) {
		s.haltedBy = seed
		close(s.stopping)
	}
	s.mu.Unlock()
	s.EndJobs(ErrStopped)
	for _, m := range s.others(func(m discovery.Member) bool { return m.DriverWait > 0 }) {
		s.members.Abandon(m.ID)
	}
}

// serveHalt halts the node. It returns the members, as some may have joined too lately for the seed to know them.
func (s *Server) serveHalt(ctx context.Context, seed peer.ID, _ rpc.None) (ids []peer.ID, _ error) {
	s.halt(seed)
	s.members.AwaitNewcomers(ctx, newcomerWait)
	for _, m := range s.members.Members() {
		ids = append(ids, m.ID)
	}
	return ids, nil
}

// haltMembers halts the given members, and returns which have answered. It waits to learn of the nodes that they name.
func (s *Server) haltMembers(ctx context.Context, members []discovery.Member) (answered []bool) {
	var mu sync.Mutex
	unknown := map[peer.ID]bool{}
	answered = cond.MapLimit(members, stopFanOut, func(m discovery.Member) bool {
		named, err := call(ctx, s, halt, m.ID, rpc.None{})
		mu.Lock()
		defer mu.Unlock()
		for _, id := range named {
			unknown[id] = true
		}
		return err == nil
	})
	s.members.Await(ctx, newcomerWait, func(present []discovery.Member) bool {
		for _, m := range present {
			delete(unknown, m.ID)
		}
		maps.DeleteFunc(unknown, func(id peer.ID, _ bool) bool { return s.net.HasGone(id) })
		return len(unknown) == 0
	})
	return answered
}

func (s *Server) stop(ctx context.Context) (results []StopResult) {
	var asked []discovery.Member // to halt
	halted := map[peer.ID]bool{} // false for one that was asked, and has not answered
	notAsked := func(m discovery.Member) bool { _, ok := halted[m.ID]; return !ok }
	haltAll := func() {
		s.members.AwaitNewcomers(ctx, newcomerWait)
		for members := s.others(notAsked); len(members) > 0 && ctx.Err() == nil; members = s.others(notAsked) {
			for i, answered := range s.haltMembers(ctx, members) {
				asked, halted[members[i].ID] = append(asked, members[i]), answered
			}
		}
	}

	// The seed halts last, because one that is a `phx run` then leaves at once.
	haltAll()
	s.halt(s.net.ID())
	s.awaitGone(ctx, guestGrace, func(m discovery.Member) bool { return m.Role == discovery.Guest || m.Role == discovery.Child })
	for toldToLeave := map[peer.ID]bool{}; ctx.Err() == nil; {
		haltAll() // those that have joined since
		wave := s.farthest(s.others(func(m discovery.Member) bool { return halted[m.ID] && !toldToLeave[m.ID] }))
		if len(wave) == 0 {
			break
		}
		inWave := map[peer.ID]bool{}
		for _, m := range wave {
			inWave[m.ID], toldToLeave[m.ID] = true, true
		}
		cond.MapLimit(wave, stopFanOut, func(m discovery.Member) error { // what counts is that they go
			_, err := call(ctx, s, leave, m.ID, rpc.None{})
			return err
		})
		s.awaitGone(ctx, waveTimeout, func(m discovery.Member) bool { return inWave[m.ID] })
	}

	own := StopResult{ID: s.net.ID().String(), Name: s.members.Self().Name, State: Stopped}
	if s.drainSelf(ctx) != nil {
		own.State = Stopping
	}
	for _, m := range append(asked, s.others(notAsked)...) {
		result := StopResult{ID: m.ID.String(), Name: m.Name, State: Unreached}
		switch {
		case m.Role == discovery.Child: // it ends with its parent
			continue
		case s.net.HasLeft(m.ID):
			result.State = Stopped
		case halted[m.ID]:
			result.State = Stopping
		}
		results = append(results, result)
	}
	results = append(results, own)
	slices.SortFunc(results, func(a, b StopResult) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return results
}

// others returns the present members that match, without this one.
func (s *Server) others(match func(discovery.Member) bool) []discovery.Member {
	return slices.DeleteFunc(s.members.Members(), func(m discovery.Member) bool { return m.ID == s.net.ID() || !match(m) })
}

// awaitGone waits until the other members that match have gone, or the limit has passed.
func (s *Server) awaitGone(ctx context.Context, limit time.Duration, match func(discovery.Member) bool) {
	s.members.Await(ctx, limit, func(present []discovery.Member) bool {
		return !slices.ContainsFunc(present, func(m discovery.Member) bool { return m.ID != s.net.ID() && match(m) })
	})
}

// farthest returns those of the members that are the most hops away.
func (s *Server) farthest(members []discovery.Member) (wave []discovery.Member) {
	most := 0
	for _, m := range members {
		hops := math.MaxInt
		if route, ok := s.net.Route(m.ID); ok {
			hops = route.Hops
		}
		if hops > most {
			most, wave = hops, nil
		}
		if hops == most {
			wave = append(wave, m)
		}
	}
	return wave
}
