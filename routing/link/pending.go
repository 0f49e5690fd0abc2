package link

import (
	"container/list"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxPending is more than the joiners that come to one seed in the same moment.
	maxPending = 1024
	// filesPerPending leaves most of the limit on open files to links and jobs: a node
	// has three sets of pending TCP connections.
	filesPerPending = 8
)

// Pending bounds a set of incoming connections that may turn out to be of no use. When
// it is full, it closes the oldest. If it refused the newest, idle connections could
// keep everybody else out.
type Pending struct {
	of       string // what the connections are, for the log
	limit    int
	log      *slog.Logger
	warnings rate.Sometimes

	mu      sync.Mutex
	waiting list.List // of context.CancelFunc, the oldest first
}

// NewPending returns an empty set. of names its connections in the log.
func NewPending(of string, log *slog.Logger) *Pending {
	limit := int(min(maxPending, max(openFileLimit()/filesPerPending, 1)))
	return &Pending{of: of, limit: limit, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
}

// Add counts a connection until remove is called, which may be done more than once.
// If its place is needed before that, evict is called, and must not block.
func (l *Pending) Add(evict context.CancelFunc) (remove func()) {
	l.mu.Lock()
	entry := l.waiting.PushBack(evict)
	var oldest context.CancelFunc
	if l.waiting.Len() > l.limit {
		oldest = l.waiting.Remove(l.waiting.Front()).(context.CancelFunc)
	}
	l.mu.Unlock()

	if oldest != nil {
		oldest()
		l.warnings.Do(func() { l.log.Warn("too many "+l.of+" on the port: closing the oldest", "limit", l.limit) })
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(entry)
	}
}
