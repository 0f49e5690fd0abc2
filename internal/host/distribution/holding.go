package distribution

import (
	"context"
	"os"
	"sync"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/rpc"
)

// holding is a file that others may pull, as far as it has come. They read it from
// the file, so a slow child holds up nobody and takes no memory.
type holding struct {
	ticket ticket
	file   *os.File
	size   int64

	mu      sync.Mutex
	changed cond.Var
	have    int64
	closed  bool
	err     error // of a read
}

// hold takes a file over until unhold.
func (s *Spreader) hold(file *os.File, have, size int64) *holding {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTicket++
	h := &holding{ticket: s.lastTicket, file: file, have: have, size: size}
	s.holdings[h.ticket] = h
	return h
}

func (s *Spreader) unhold(h *holding) {
	s.mu.Lock()
	delete(s.holdings, h.ticket)
	s.mu.Unlock()
	h.change(func() { h.closed = true })
	h.file.Close()
}

func (h *holding) change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
	h.changed.Raise()
}

func (h *holding) fault() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// beyond waits for bytes beyond an offset and returns their number, or 0 if none will come.
func (h *holding) beyond(ctx context.Context, offset int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed.Until(ctx, &h.mu, func() bool { return h.have > offset || h.closed }) != nil || h.closed {
		return 0
	}
	return h.have - offset
}

func (s *Spreader) servePull(ctx context.Context, l rpc.Member[rpc.None, pullRequest]) {
	r, err := l.Receive()
	s.mu.Lock()
	h := s.holdings[r.Ticket]
	s.mu.Unlock()
	if err != nil || h == nil || r.Offset < 0 {
		return
	}
	buf := make([]byte, pieceBytes)
	for at := r.Offset; at < h.size; {
		for at >= r.Until {
			if r, err = l.Receive(); err != nil {
				return
			}
		}
		piece := buf[:min(pieceBytes, h.beyond(ctx, at))]
		if len(piece) == 0 {
			return
		}
		if _, err := h.file.ReadAt(piece, at); err != nil {
			h.change(func() { h.err = err })
			return
		}
		if _, err := l.Conn.Write(piece); err != nil {
			return
		}
		at += int64(len(piece))
	}
}
