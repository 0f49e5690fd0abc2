package history

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// maxWait bounds the time that a reader may have a member wait for news.
const maxWait = time.Minute

// Cursor is a place in one member's copy.
type Cursor struct {
	Member   peer.ID
	Position uint64
}

// Query asks a member for its copy of the history.
type Query struct {
	// After leaves out what an earlier page has had, if that came from the same member.
	After Cursor
	// Wait is how long to wait for an event, if there is none.
	Wait time.Duration
}

// Page is the answer to a [Query]. A [Reader] makes sense of it.
type Page struct {
	Events []Aged
	Next   Cursor
}

// Read answers a query. A node that has no copy gets one first, and keeps it from then on.
func (s *Service) Read(ctx context.Context, q Query) (Page, error) {
	s.update(s.replica.WantCopy)
	if err := s.mu.Await(ctx, s.replica.Whole); err != nil {
		return Page{}, err
	}
	if q.After.Member != s.net.ID() {
		q.After = Cursor{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.replica.log
	if q.Wait > 0 {
		ctx, cancel := context.WithTimeout(ctx, min(q.Wait, maxWait))
		defer cancel()
		_ = s.mu.Changed.Until(ctx, &s.mu.Mutex, func() bool { return log.last > q.After.Position }) // the page is empty then
	}
	page, now := Page{Next: Cursor{s.net.ID(), log.last}}, time.Now()
	for _, e := range log.after(q.After.Position) {
		page.Events = append(page.Events, e.aged(now))
	}
	return page, nil
}

// Reader puts together the pages of any members into a copy of its own. The zero Reader is ready.
type Reader struct {
	log  *log
	next Cursor
}

// Query returns the query for the next page.
func (r *Reader) Query(wait time.Duration) Query { return Query{After: r.next, Wait: wait} }

// Add takes a page that has arrived now, and returns its news in order of time. Another
// account of a known event is news only if it gives a job another outcome.
func (r *Reader) Add(now time.Time, page Page) (news []Dated) {
	if r.log == nil {
		r.log = newLog()
	}
	first := r.next == Cursor{}
	r.next = page.Next
	for _, a := range page.Events {
		if !a.Event.valid() {
			continue
		}
		d, old := a.dated(now), r.log.byKey[a.Event.key()]
		known := old != nil && !old.withdrawn() && old.Kind == d.Kind || d.Renewed > 0 && !first
		if added, pushedOut := r.log.add(d); added != nil && added != pushedOut && !known {
			news = append(news, d)
		}
	}
	news = slices.DeleteFunc(news, func(d Dated) bool { return !r.log.stands(d.Event) })
	sortByTime(news)
	return news
}

// Events returns all that the reader has, in order of time.
func (r *Reader) Events() []Dated {
	if r.log == nil {
		return nil
	}
	return r.log.events()
}
