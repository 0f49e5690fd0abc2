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

// defaultHandOverTime is how long a leave without a deadline waits for the apps.
const defaultHandOverTime = 25 * time.Second

// Leave takes every process out of its space in good order. The apps get nine
// tenths of the time to hand over; the rest is for the messages.
func (m *Manager) Leave(ctx context.Context) error {
	handOverTime := defaultHandOverTime
	if deadline, ok := ctx.Deadline(); ok {
		handOverTime = time.Until(deadline) / 10 * 9
	}
	apps, cancel := context.WithTimeout(ctx, handOverTime)
	defer cancel()

	m.mu.Lock()
	m.leaving = true
	m.changed.Raise()
	m.mu.Unlock()
	var err error
	for more := true; more; { // a mail holder may be replaced meanwhile
		err = errors.Join(err, m.leaveSpaces(ctx, apps))
		m.mu.Lock()
		late := m.changed.Until(ctx, &m.mu, func() bool { return m.replacing == 0 })
		more = len(m.ports) > 0
		if m.mu.Unlock(); late != nil {
			return errors.Join(err, fmt.Errorf("gave up waiting for a space to take the messages that this node keeps: %w", late))
		}
	}
	return err
}

func (m *Manager) leaveSpaces(ctx, apps context.Context) error {
	processes := m.processes()
	errs := make([]error, len(processes))
	var wg sync.WaitGroup
	for i, p := range processes {
		wg.Go(func() {
			if err := p.leave(ctx, apps); err != nil {
				errs[i] = fmt.Errorf("space %q: %w", p.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Waiting returns what [Manager.Leave] is waiting for now: a phrase for each space,
// in words that follow "waiting for".
func (m *Manager) Waiting() (phrases []string) {
	for _, p := range m.processes() {
		p.mu.Lock()
		if what := p.waiting(); what != "" {
			phrases = append(phrases, fmt.Sprintf("%s (space %q)", what, p.name))
		}
		p.mu.Unlock()
	}
	slices.Sort(phrases)
	return phrases
}

// Close ends the handle. The last one releases the process's IDs, hands on its
// messages and takes it out of the space. If ctx ends first, the process is aborted.
func (s *Space) Close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && s.handles > 1 {
		s.closed = true
		s.handles--
		s.wakeAll()
	}
	if s.closed {
		return nil
	}
	return s.close(ctx)
}

// Leave does for this space what the node's leave does for all.
func (s *Space) Leave(ctx context.Context) error {
	s.mu.Lock()
	closed := s.closed
	if s.mu.Unlock(); closed {
		return nil
	}
	return s.leave(ctx, ctx)
}

func (p *process) close(ctx context.Context) error {
	if p.proc.Closed() {
		return nil
	}
	p.proc.Close()
	p.step()
	if err := p.calls.Until(ctx, &p.mu, p.proc.Closed); err != nil {
		return p.giveUp(err)
	}
	_, err := p.proc.Ended()
	return err
}

// leave is Close for a node that leaves. An app that watches is told first,
// and has until the context apps ends to hand its IDs over.
func (p *process) leave(ctx, apps context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.calls.Until(ctx, &p.mu, p.entered); err != nil {
		return p.giveUp(err)
	}
	if !p.proc.Closed() && len(p.watchers) > 0 {
		p.proc.BeginLeave()
		p.step()
		if p.calls.Until(apps, &p.mu, p.handedOver) != nil {
			p.manager.log.Warn("leaving a space before its app has handed over",
				"space", p.name, "waited for", p.waiting(), "held", p.proc.Held())
		}
		if ended, err := p.proc.Ended(); ended && errors.Is(err, delivery.ErrEvicted) {
			return err
		}
	}
	return p.close(ctx)
}

// handedOver reports whether the app has dealt with the news of its own leave.
func (p *process) handedOver() bool {
	if p.proc.Err() != nil {
		return true
	}
	announced := p.proc.Table().Member(p.self).Leaving
	return announced && p.quarantine == nil && p.proc.HoldsNothing() && !slices.ContainsFunc(p.watchers, (*watcher).behind)
}

// giveUp aborts a process whose time to leave has run out.
func (p *process) giveUp(why error) error {
	err := fmt.Errorf("gave up waiting for %s: %w", p.waiting(), why)
	p.proc.Discard()
	return err
}

// waiting says what keeps the process from leaving, if anything does.
func (p *process) waiting() string {
	switch {
	case p.proc.Closed():
		return ""
	case !p.proc.Admitted():
		return "the space to admit this node"
	case p.proc.Waiting() == "" && slices.ContainsFunc(p.watchers, (*watcher).behind):
		return "a watcher to get through its events"
	}
	return p.proc.Waiting()
}
