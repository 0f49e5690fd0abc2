package space

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
)

// defaultPatience is how long a leave without a deadline waits for the apps.
const defaultPatience = 25 * time.Second

// Leave takes every process out of its space in good order. The apps get nine
// tenths of the time to hand over; the rest is for the messages.
func (h *Manager) Leave(ctx context.Context) error {
	patience := defaultPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline) / 10 * 9
	}
	apps, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	h.stop(false)
	var err error
	for more := true; more; { // a mail holder may be replaced meanwhile
		err = errors.Join(err, h.leaveSpaces(ctx, apps))
		h.mu.Lock()
		late := h.changed.Until(ctx, &h.mu, func() bool { return h.replacing == 0 })
		more = len(h.ports) > 0
		if h.mu.Unlock(); late != nil {
			return errors.Join(err, fmt.Errorf("gave up waiting for a space to take the messages that this node keeps: %w", late))
		}
	}
	return err
}

func (h *Manager) leaveSpaces(ctx, apps context.Context) error {
	spaces := h.spaces()
	errs := make([]error, len(spaces))
	var wg sync.WaitGroup
	for i, s := range spaces {
		wg.Go(func() {
			err := s.leave(ctx, apps)
			if err != nil {
				err = fmt.Errorf("space %q: %w", s.name, err)
			}
			errs[i] = err
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Waiting returns what [Manager.Leave] is waiting for now: a phrase for each space,
// in words that follow "waiting for".
func (h *Manager) Waiting() (phrases []string) {
	for _, s := range h.spaces() {
		s.mu.Lock()
		if what := s.waiting(); what != "" {
			phrases = append(phrases, fmt.Sprintf("%s (space %q)", what, s.name))
		}
		s.mu.Unlock()
	}
	slices.Sort(phrases)
	return phrases
}

// Close ends the handle. The last one releases the process's IDs, hands on its
// messages and takes it out of the space. If ctx ends first, the process is discarded.
func (s *Space) Close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.detached && s.handles > 1 {
		s.detached = true
		s.handles--
		s.wake(true, true, false)
		s.calls.Raise()
	}
	if s.detached {
		return nil
	}
	return s.close(ctx)
}

func (s *process) close(ctx context.Context) error {
	if s.ended {
		return nil
	}
	s.proc.Close()
	s.step()
	if err := s.calls.Until(ctx, &s.mu, func() bool { return s.ended }); err != nil {
		return s.giveUp(err)
	}
	_, err := s.proc.Ended()
	return err
}

// leave is Close for a node that leaves. An app that watches is told first,
// and has until the end of patience to hand its IDs over.
func (s *process) leave(ctx, patience context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.calls.Until(ctx, &s.mu, func() bool { return s.proc != nil || s.ended }); err != nil {
		return s.giveUp(err)
	}
	if !s.ended && len(s.watchers) > 0 {
		s.proc.BeginLeave()
		s.step()
		if s.calls.Until(patience, &s.mu, s.handedOver) != nil {
			s.host.log.Warn("leaving a space before its app has handed over",
				"space", s.name, "waited for", s.waiting(), "held", s.proc.Held())
		}
		if ended, err := s.proc.Ended(); ended && errors.Is(err, delivery.ErrEvicted) {
			return err
		}
	}
	return s.close(ctx)
}

// handedOver reports whether the app has dealt with the news of its own leave.
func (s *process) handedOver() bool {
	if s.proc.Err() != nil {
		return true
	}
	told := s.proc.Table().Member(s.self).Leaving
	return told && s.doubt == nil && s.proc.HoldsNothing() && !slices.ContainsFunc(s.watchers, (*watcher).behind)
}

// giveUp discards a process whose time to leave has run out.
func (s *process) giveUp(why error) error {
	err := fmt.Errorf("gave up waiting for %s: %w", s.waiting(), why)
	s.discard()
	return err
}

// waiting says what keeps the process from leaving, if anything does.
func (s *process) waiting() string {
	switch {
	case s.ended:
		return ""
	case s.proc == nil:
		return "the space to admit this node"
	case s.proc.Waiting() == "" && slices.ContainsFunc(s.watchers, (*watcher).behind):
		return "a watcher to get through its events"
	}
	return s.proc.Waiting()
}
