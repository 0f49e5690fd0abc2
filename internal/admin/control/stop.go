package control

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
	stopFanOut  = 256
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
	for _, p := range s.ownPrograms() {
		p.Cancel(ErrStopped)
	}
	s.jobs.Abort(ErrStopped)
}

// stopProgress is how far each member has come in a stop.
type stopProgress struct {
	mu      sync.Mutex
	changed cond.Var
	members map[peer.ID]discovery.Member
	halted  map[peer.ID]bool // false for one that was asked, and has not answered
}

func (s *Server) stop(ctx context.Context) (results []StopResult) {
	p := &stopProgress{members: map[peer.ID]discovery.Member{}, halted: map[peer.ID]bool{}}
	self := s.net.ID()
	defer s.members.Subscribe(func(m discovery.Member) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, known := p.members[m.ID]; m.ID != self && (known || !gone(m)) {
			p.members[m.ID] = m
			p.changed.Raise()
		}
	})()

	// The seed halts last, because one that is a `phx run` then leaves at once.
	s.haltAll(ctx, p)
	s.halt(self)
	p.await(ctx, guestGrace, func(m discovery.Member) bool { return m.Role == discovery.Guest || m.Role == discovery.Child })
	for toldToLeave := map[peer.ID]bool{}; ctx.Err() == nil; {
		s.haltAll(ctx, p) // those that have joined since
		wave := s.farthest(p.present(func(m discovery.Member) bool { return p.halted[m.ID] && !toldToLeave[m.ID] }))
		if len(wave) == 0 {
			break
		}
		var asking sync.WaitGroup
		for _, id := range wave {
			toldToLeave[id] = true
			asking.Go(func() { _, _ = call(ctx, s, leave, id, rpc.None{}) }) // what counts is that it goes
		}
		asking.Wait()
		p.await(ctx, waveTimeout, func(m discovery.Member) bool { return slices.Contains(wave, m.ID) })
	}

	own := StopResult{ID: self.String(), Name: s.members.Self().Name, State: Stopped}
	if s.drainSelf(ctx) != nil {
		own.State = Stopping
	}
	results = append(p.results(), own)
	slices.SortFunc(results, func(a, b StopResult) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return results
}

// haltAll halts the members that have not been asked yet.
func (s *Server) haltAll(ctx context.Context, p *stopProgress) {
	var calls errgroup.Group
	calls.SetLimit(stopFanOut)
	for _, id := range p.present(func(m discovery.Member) bool { _, asked := p.halted[m.ID]; return !asked }) {
		calls.Go(func() error {
			_, err := call(ctx, s, halt, id, rpc.None{})
			p.mu.Lock()
			defer p.mu.Unlock()
			p.halted[id] = err == nil
			return nil
		})
	}
	_ = calls.Wait() // p has the outcomes
}

// farthest returns those of the members that are the most hops away.
func (s *Server) farthest(members []peer.ID) (wave []peer.ID) {
	most := 0
	for _, id := range members {
		hops := math.MaxInt
		if route, ok := s.net.Route(id); ok {
			hops = route.Hops
		}
		if hops > most {
			most, wave = hops, nil
		}
		if hops == most {
			wave = append(wave, id)
		}
	}
	return wave
}

// present returns the members that match and have not gone. match runs under p.mu.
func (p *stopProgress) present(match func(discovery.Member) bool) []peer.ID {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.presentLocked(match)
}

func (p *stopProgress) presentLocked(match func(discovery.Member) bool) (ids []peer.ID) {
	for id, m := range p.members {
		if !gone(m) && match(m) {
			ids = append(ids, id)
		}
	}
	return ids
}

// await waits until the members that match have gone, or the limit has passed.
func (p *stopProgress) await(ctx context.Context, limit time.Duration, match func(discovery.Member) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.changed.Until(ctx, &p.mu, func() bool { return len(p.presentLocked(match)) == 0 }) // results reports those that stay
}

// results leaves out the children of programs, which end with their parents.
func (p *stopProgress) results() (results []StopResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, m := range p.members {
		result := StopResult{ID: id.String(), Name: m.Name, State: Unreached}
		switch {
		case m.Role == discovery.Child:
			continue
		case m.State == discovery.Left:
			result.State = Stopped
		case p.halted[id]:
			result.State = Stopping
		}
		results = append(results, result)
	}
	return results
}
