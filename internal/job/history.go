package job

import (
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// History is a job's past, for those who inspect it. The protocol does not read it.
type History struct {
	Events     []inspect.Event
	began      time.Time
	progressAt atomic.Int64 // when a handler last ended, in nanoseconds after began
}

// Record adds an event, and forgets the oldest if there are too many.
func (h *History) Record(now time.Time, kind inspect.EventKind, node string) {
	h.Events = append(h.Events, inspect.Event{Seconds: now.Sub(h.began).Seconds(), Kind: kind, Node: node})
	h.Events = h.Events[max(len(h.Events)-inspect.MaxEvents, 0):]
}

// RecordProgress notes that a handler has ended.
func (h *History) RecordProgress(now time.Time) { h.progressAt.Store(int64(now.Sub(h.began))) }

// Ages returns the seconds since the job began, and since a handler last ended. It
// needs no lock, so it works even while the driver is stuck.
func (h *History) Ages(now time.Time) (age, still float64) {
	since := now.Sub(h.began)
	return since.Seconds(), max(0, since-time.Duration(h.progressAt.Load())).Seconds()
}
