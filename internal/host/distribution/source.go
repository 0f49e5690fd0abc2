package distribution

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// stepInterval is how often the tracker looks at the time while some receiver is
// at work.
const stepInterval = 10 * time.Millisecond

var errGone = errors.New("it left or failed before it had the whole file")

// source is a file that this node spreads, and the shell around its tracker.
type source struct {
	spreader *Spreader
	manifest manifest
	mode     fs.FileMode
	holding  *holding
	heard    bell
	life     context.Context // ends the receivers' streams
	end      context.CancelFunc

	mu      sync.Mutex
	tracker *tracker
	posts   map[seat]*post
}

// post is the way to a receiver.
type post struct {
	conn    *rpc.Conn
	order   order // the last that it was rung for
	changed bell
}

// openSource reads a file once, and keeps it open: a new file of the same name does
// not disturb the transfer.
func (s *Spreader) openSource(ctx context.Context, path string, progress func()) (*source, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err != nil {
		return nil, readError(path, err)
	} else if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: pack it into one file, with tar for example", path)
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: save it as one first", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	src := &source{spreader: s, heard: newBell(), posts: map[seat]*post{}}
	if err := src.read(ctx, file, progress); err != nil {
		file.Close()
		return nil, readError(path, err)
	}
	src.life, src.end = context.WithCancel(s.life)
	src.holding = s.hold(file, src.manifest.Blob.Size, src.manifest.Blob.Size)
	self := s.members.Self()
	src.tracker = newTracker(src.manifest.Blob.Size, supplier{self.ID, src.holding.ticket}, firstAddr(self.Addrs), rand.New(rand.NewPCG(rand.Uint64(), 0)))
	return src, nil
}

func (src *source) read(ctx context.Context, file *os.File, progress func()) error {
	before, err := file.Stat()
	if err != nil {
		return err
	}
	src.mode = before.Mode().Perm()
	src.manifest, err = describe(ctx, file, before.Size(), progress)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	// The files of /proc have more than their size says.
	more, _ := file.Read(make([]byte, 1))
	if after, statErr := file.Stat(); err != nil || more > 0 || statErr != nil || !files.Unchanged(before, after) {
		return errors.New("it changes while it is being read")
	}
	return nil
}

func readError(path string, err error) error {
	return fmt.Errorf("cannot read %s: %w", path, files.WithoutPath(err))
}

func firstAddr(addrs []string) (addr netip.AddrPort) {
	if len(addrs) > 0 {
		addr, _ = netip.ParseAddrPort(addrs[0]) // it is only a hint, which a host name does not give
	}
	return addr
}

func (src *source) close() {
	src.end()
	src.spreader.unhold(src.holding)
}

// run steps the tracker until ctx ends, or until enough returns true. That is called
// after each step, with the lock held.
func (src *source) run(ctx context.Context, enough func() bool) {
	for ctx.Err() == nil {
		src.mu.Lock()
		src.step()
		over := enough()
		var tick <-chan time.Time
		if slices.ContainsFunc(src.tracker.entries, func(e *entry) bool { return !e.finished() }) {
			tick = time.After(stepInterval)
		}
		src.mu.Unlock()
		if over {
			return
		}
		select {
		case <-tick:
		case <-src.heard:
		case <-ctx.Done():
		}
	}
}

func (src *source) step() {
	if err := src.holding.fault(); errors.Is(err, io.EOF) {
		src.tracker.abort(errChanged)
	} else if err != nil {
		src.tracker.abort(fmt.Errorf("the source cannot read the file: %w", files.WithoutPath(err)))
	}
	src.tracker.step(time.Now())
	for s, p := range src.posts {
		if e := src.tracker.entries[s]; e.gone {
			p.conn.Close()
		} else if p.order != e.order {
			if e.order.Parent != p.order.Parent {
				src.spreader.log.Debug("spread: a new parent", "node", e.addr, "parent", src.tracker.entries[e.parent].addr, "have", e.report.Have)
			}
			p.order = e.order
			p.changed.ring()
		}
	}
}

func (src *source) admit(node peer.ID, addrs []string) seat {
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.tracker.admit(time.Now(), node, firstAddr(addrs))
}

func (src *source) drop(s seat, err error) {
	src.mu.Lock()
	defer src.mu.Unlock()
	delete(src.posts, s)
	src.tracker.drop(time.Now(), s, err)
	src.heard.ring()
}

// attend passes a receiver's orders and reports, for as long as it has its seat.
func (src *source) attend(s seat, l rpc.Member[order, report], inv invitation) {
	defer src.drop(s, errGone)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer closeWith(src.life, l.Conn)()

	p := &post{conn: l.Conn, changed: newBell()}
	src.mu.Lock()
	src.posts[s] = p
	src.mu.Unlock()
	sending.Go(func() {
		for l.Send(order{Invitation: &inv}); ; {
			select {
			case <-p.changed:
			case <-l.Conn.Done():
				return
			}
			src.mu.Lock()
			o := p.order
			src.mu.Unlock()
			l.Send(o)
		}
	})
	for {
		src.heard.ring()
		r, err := l.Receive()
		if err != nil {
			return
		}
		src.mu.Lock()
		if from, ok := src.tracker.awaited[s]; ok && r.Probed == p.order.Probe.Number {
			src.spreader.log.Debug("spread: a probe", "node", src.tracker.entries[s].addr, "from", src.tracker.entries[from].addr, "delay", r.Delay)
		}
		src.tracker.hear(time.Now(), s, r)
		src.mu.Unlock()
	}
}
