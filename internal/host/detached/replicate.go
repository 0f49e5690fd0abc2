package detached

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// copies is how many other members keep a record, and copyTries how many are asked.
	copies, copyTries = 2, 6
	// copyTimeout keeps a member that hangs from holding up a job's start or a leave.
	copyTimeout = 3 * time.Second
	// saveEvery is how far a saved log may be behind.
	saveEvery = 5 * time.Second
	// maxRecent bounds the records that a leaver passes on.
	maxRecent = 16
)

// saveAndCopy saves a job's record here and on other members. While the job runs, it saves
// only the end of the log.
func (s *Server) saveAndCopy(j *job) Record {
	r := j.record(0, partialLogBytes)
	if r.Outcome != nil {
		r = j.record(0, logBytes)
	}
	err := s.save(r)
	if j.unsaved = err != nil; j.unsaved && r.Outcome != nil {
		s.node.Config().Logger.Warn("the record of a detached job is not on this member's disk", "job", j.id, "error", err)
	}
	s.copy(s.work.Life, r)
	return r
}

func (s *Server) save(r Record) error {
	if err := s.store.save(r); err != nil || r.Outcome == nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.recent, r.Job) {
		s.recent = append(s.recent[max(0, len(s.recent)+1-maxRecent):], r.Job)
	}
	return nil
}

// copy gives a record to the hosts that follow this one in the order of IDs.
func (s *Server) copy(ctx context.Context, r Record) {
	self := s.node.Net().ID()
	hosts := slices.DeleteFunc(s.node.Membership().Members(), func(m discovery.Member) bool {
		return m.Role != discovery.Host || m.State != discovery.Alive || m.ID == self
	})
	next, _ := slices.BinarySearchFunc(hosts, self, func(m discovery.Member, id peer.ID) int { return m.ID.Compare(id) })
	kept := 0
	for i, to := range slices.Concat(hosts[next:], hosts[:next]) {
		if kept == copies || i == copyTries {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, copyTimeout)
		if _, err := saveMethod.Call(ctx, s.node.Net().RPC(), to.ID, r); err == nil {
			kept++
		}
		cancel()
	}
}

// handOff copies the recent outcomes again as the member leaves, so that they outlast all
// the members that first had them.
func (s *Server) handOff() {
	select {
	case <-s.node.Control().Stopping():
		return // all members are leaving
	default:
	}
	ctx, cancel := context.WithTimeout(s.work.Life, copyTimeout)
	defer cancel()
	s.mu.Lock()
	recent := slices.Clone(s.recent)
	s.mu.Unlock()
	for _, job := range slices.Backward(recent) {
		if r, _ := s.store.load(job); r != nil && ctx.Err() == nil { // it may have been pruned
			s.copy(ctx, *r)
		}
	}
}
