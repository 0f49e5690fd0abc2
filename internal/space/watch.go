package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
)

// maxQueuedEvents bounds a watcher's queue.
const maxQueuedEvents = 1 << 14

var errWatcherBehind = fmt.Errorf("the watcher fell more than %d events behind; watch again", maxQueuedEvents)

// watcher is one loop over a space's events. The space's lock guards it.
type watcher struct {
	// queue keeps an event until the loop's body is done with it.
	queue    []delivery.Event
	overflow bool
}

func (w *watcher) behind() bool { return len(w.queue) > 0 }

func (p *process) publish(events []delivery.Event) {
	for _, e := range events {
		if e.Kind == delivery.Failed && p.manager.pauses.recentlyPaused() {
			p.beginQuarantine()
		}
		if e.Kind == delivery.Undelivered {
			p.manager.log.Debug("messages not delivered", "space", p.name, "to", e.IDs, "messages", e.Messages)
		}
		for _, w := range p.watchers {
			if w.overflow = w.overflow || len(w.queue) > maxQueuedEvents; !w.overflow {
				w.queue = append(w.queue, e)
			}
		}
	}
}

// Watch calls yield with a snapshot and then with every event. It returns nil once
// yield returns false, and otherwise the reason why there will be no more events.
func (s *Space) Watch(ctx context.Context, yield func(delivery.Event) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	w := &watcher{queue: []delivery.Event{{Kind: delivery.Snapshot, Processes: s.proc.Processes()}}}
	s.watchers = append(s.watchers, w)
	defer func() {
		s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w })
		s.calls.Raise()
	}()
	for {
		err := s.calls.Until(ctx, &s.mu, func() bool { return s.quarantine == nil && (w.behind() || w.overflow) || s.err() != nil })
		switch {
		case err != nil:
			return err
		case s.closed, s.quarantine != nil: // events seen in quarantine may be true of no other process
			return s.err()
		case !w.behind() && w.overflow:
			return errWatcherBehind
		case !w.behind():
			return s.err()
		case !s.yieldUnlocked(yield, w.queue[0]):
			return nil
		}
		if w.queue = w.queue[1:]; !w.behind() {
			s.calls.Raise()
		}
	}
}

func (p *process) yieldUnlocked(yield func(delivery.Event) bool, e delivery.Event) bool {
	p.mu.Unlock()
	defer p.mu.Lock()
	return yield(e)
}
