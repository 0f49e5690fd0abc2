package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
)

// maxUnseenEvents bounds a watcher's queue.
const maxUnseenEvents = 1 << 14

var errWatcherBehind = fmt.Errorf("the watcher fell more than %d events behind; watch again", maxUnseenEvents)

// watcher is one loop over a space's events. The space's lock guards it.
type watcher struct {
	// queue starts with the event that the loop's body is at, if it is at one.
	queue    []delivery.Event
	overflow bool
}

func (w *watcher) behind() bool { return len(w.queue) > 0 }

func (s *process) publish(events []delivery.Event) {
	for _, e := range events {
		if e.Kind == delivery.Failed && s.host.pulse.waking() {
			s.beginDoubt()
		}
		if e.Kind == delivery.Undelivered {
			s.host.log.Debug("messages not delivered", "space", s.name, "to", e.IDs, "messages", e.Messages)
		}
		for _, w := range s.watchers {
			if w.overflow = w.overflow || len(w.queue) > maxUnseenEvents; !w.overflow {
				w.queue = append(w.queue, e)
			}
		}
	}
}

// Watch calls yield with a snapshot and then with every event, until it returns
// false, and then returns nil, or until there will be no more, and then says why.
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
		err := s.calls.Until(ctx, &s.mu, func() bool { return s.doubt == nil && (w.behind() || w.overflow) || s.err() != nil })
		switch {
		case err != nil:
			return err
		case s.detached:
			return s.err()
		case s.doubt != nil: // what it has seen since may be of no space but its own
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

func (s *process) yieldUnlocked(yield func(delivery.Event) bool, e delivery.Event) bool {
	s.mu.Unlock()
	defer s.mu.Lock()
	return yield(e)
}
