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

// tend saves a job's record as it changes, until it has saved the outcome.
func (s *Server) tend(j *job, saved Record) {
	tick := time.NewTicker(saveEvery)
	defer tick.Stop()
	for saved.Outcome == nil {
		select {
		case <-tick.C:
		case <-j.ended:
		}
		// Also with no news: the members that had the copies may have gone.
		saved = s.secure(j)
	}
}

// secure saves a job's record here and elsewhere. While the job runs, only the
// end of the log is worth the writing.
func (s *Server) secure(j *job) Record {
	r := j.record(0, tailBytes)
	if r.Outcome != nil {
		r = j.record(0, logBytes)
	}
	err := s.save(r)
	if j.unsaved = err != nil; j.unsaved && r.Outcome != nil {
		s.parts.Logger.Warn("the record of a detached job is not on this member's disk", "job", j.id, "error", err)
	}
	s.copy(s.life, r)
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
	self := s.parts.Net.ID()
	var before, after []peer.ID
	for _, m := range s.parts.Members.Members() {
		switch {
		case m.Role != discovery.Host || m.State != discovery.Alive:
		case m.ID.Compare(self) < 0:
			before = append(before, m.ID)
		case m.ID != self:
			after = append(after, m.ID)
		}
	}
	kept := 0
	for i, to := range slices.Concat(after, before) {
		if kept == copies || i == copyTries {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, copyTimeout)
		if _, err := ask(ctx, s.parts.Net.RPC(), to, request{Keep: &r}); err == nil {
			kept++
		}
		cancel()
	}
}

// bequeath passes the recent outcomes on, so that they outlast all the members
// that first had them.
func (s *Server) bequeath() {
	select {
	case <-s.parts.Control.Stopping():
		return // nobody stays
	default:
	}
	ctx, cancel := context.WithTimeout(s.life, copyTimeout)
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
