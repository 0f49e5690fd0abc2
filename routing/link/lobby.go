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
	// maxSeats is more than the joiners that come to one seed in the same moment.
	maxSeats = 1024
	// filesPerSeat leaves most of the limit on open files to links and jobs: a
	// node has three lobbies for TCP.
	filesPerSeat = 8
)

// Lobby bounds connections that may turn out to be of no use. When it is full, the
// oldest gives way. Turning the newest away would let idle ones shut the door.
type Lobby struct {
	of       string // who waits here, for the log
	seats    int
	log      *slog.Logger
	warnings rate.Sometimes

	mu      sync.Mutex
	waiting list.List // of context.CancelFunc, the oldest first
}

// NewLobby returns an empty lobby. of names its connections in the log.
func NewLobby(of string, log *slog.Logger) *Lobby {
	seats := int(min(maxSeats, max(openFileLimit()/filesPerSeat, 1)))
	return &Lobby{of: of, seats: seats, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
}

// Enter takes a seat until leave is called, which may be done more than once.
// If the seat is needed before that, dismiss is called, and must not block.
func (l *Lobby) Enter(dismiss context.CancelFunc) (leave func()) {
	l.mu.Lock()
	seat := l.waiting.PushBack(dismiss)
	var oldest context.CancelFunc
	if l.waiting.Len() > l.seats {
		oldest = l.waiting.Remove(l.waiting.Front()).(context.CancelFunc)
	}
	l.mu.Unlock()

	if oldest != nil {
		oldest()
		l.warnings.Do(func() { l.log.Warn("too many "+l.of+" on the port: closing the oldest", "limit", l.seats) })
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(seat)
	}
}
