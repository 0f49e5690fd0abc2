package distribution

import (
	"context"
	"errors"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// pullPause is the time before a parent that has failed is tried again. By then
	// the tracker has usually named another.
	pullPause = 500 * time.Millisecond
	// A receiver asks ahead for what it has lately got in readAheadTime, or minReadAhead.
	readAheadTime = 500 * time.Millisecond
	minReadAhead  = 256 << 10
)

// readAhead bounds the bytes under way by the time that they take. All other messages
// between two nodes wait behind them, and on a slow link a stream's own window would last
// many seconds.
type readAhead struct {
	recent float64 // the bytes of late, as a sum that decays
	when   time.Time
	until  int64
}

// advance notes n bytes that end at an offset, and reports whether to ask for more.
func (l *readAhead) advance(now time.Time, offset int64, n int) (until int64, more bool) {
	l.recent = l.recent*math.Exp(-now.Sub(l.when).Seconds()/readAheadTime.Seconds()) + float64(n)
	l.when = now
	ahead := max(minReadAhead, int64(l.recent))
	if more = l.until-offset < ahead*3/4; more {
		l.until = offset + ahead
	}
	return l.until, more
}

// fill completes a part, from whichever parents the tracker names.
func (r *receiver) fill(ctx context.Context, p *part, f *sharedFile) error {
	for !p.complete() && ctx.Err() == nil {
		pulling, stop := context.WithCancel(ctx)
		r.mu.Lock()
		_ = r.mu.Changed.Until(ctx, &r.mu.Mutex, func() bool { return r.order.Parent != supplier{} }) // pull sees the end of ctx
		parent := r.order.Parent
		if r.stopPull = stop; parent != r.report.Parent {
			r.report.Parent, r.report.Relay, r.report.Mismatch = parent, peer.ID{}, false
		}
		r.mu.Unlock()

		err := r.pull(pulling, parent, p, f)
		if err == nil && !p.complete() {
			_ = cond.Sleep(pulling, pullPause) // a new parent cuts it short
		}
		if stop(); err != nil {
			return err
		}
	}
	if !p.complete() {
		return context.Cause(ctx)
	}
	return nil
}

// pull takes what it can get from one parent. Only a fault of this node's is an error.
func (r *receiver) pull(ctx context.Context, from supplier, p *part, f *sharedFile) error {
	r.updateReport(func(rep *report) { rep.Starved = true })
	if size := r.Manifest.Blob.Size; size > smallBytes {
		if route := r.seekLink(ctx, from.Node, size); route.Hops > 1 && ctx.Err() == nil {
			r.sendReport(func(rep *report) { rep.Relay = route.Via })
		}
	}
	c, err := servicePull.Open(ctx, r.net.RPC(), from.Node, pullRequest{from.FileID, p.at})
	if err != nil {
		return nil // the parent is tried again, or the tracker names another
	}
	defer closeWith(ctx, c.Conn)()
	var ahead readAhead
	start := p.at
	for buf, n := make([]byte, pieceBytes), 0; !p.complete(); {
		if until, more := ahead.advance(time.Now(), p.at, n); more {
			c.Send(until)
		}
		if n, _ = c.Conn.Read(buf[:p.room()]); n == 0 {
			break
		}
		r.updateReport(func(rep *report) { rep.Starved = false })
		err := p.append(buf[:n])
		mismatch := errors.Is(err, errMismatch)
		if err != nil && !mismatch {
			return err
		}
		// Bytes go on before their block is checked, or each hop would add a block's
		// time. Whoever gets bad ones finds out as this node does.
		f.mu.Update(func() { f.have = p.at })
		r.updateReport(func(rep *report) {
			rep.Have, rep.Starved, rep.Mismatch = max(rep.Have, p.at), !p.complete(), mismatch && p.good >= start
		})
		if mismatch {
			break
		}
	}
	return nil
}

// sharedFile is a file that others may pull, as far as it has been written. They read from
// the file, so a slow one delays nobody else and takes no memory.
type sharedFile struct {
	fileID  fileID
	file    *os.File
	size    int64
	readErr atomic.Pointer[error]

	mu     cond.Monitor
	have   int64
	closed bool
}

// share takes a file over, and lets others pull it until unshare.
func (s *Service) share(file *os.File, have, size int64) *sharedFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastFileID++
	f := &sharedFile{fileID: s.lastFileID, file: file, have: have, size: size}
	s.shared[f.fileID] = f
	return f
}

func (s *Service) unshare(f *sharedFile) {
	s.mu.Lock()
	delete(s.shared, f.fileID)
	s.mu.Unlock()
	f.mu.Update(func() { f.closed = true })
	f.file.Close()
}

func (s *Service) servePull(ctx context.Context, r pullRequest, stream rpc.Member[rpc.None, int64]) {
	s.mu.Lock()
	f := s.shared[r.FileID]
	s.mu.Unlock()
	if f == nil || r.Offset < 0 {
		return
	}
	buf := make([]byte, pieceBytes)
	for at, until := r.Offset, r.Offset; at < f.size; {
		for at >= until {
			var err error
			if until, err = stream.Receive(); err != nil {
				return
			}
		}
		var ready int64
		var closed bool
		if f.mu.Await(ctx, func() bool { ready, closed = f.have-at, f.closed; return ready > 0 || closed }) != nil || closed {
			return
		}
		piece := buf[:min(pieceBytes, ready)]
		if _, err := f.file.ReadAt(piece, at); err != nil {
			f.readErr.Store(&err)
			return
		}
		if _, err := stream.Conn.Write(piece); err != nil {
			return
		}
		at += int64(len(piece))
	}
}
