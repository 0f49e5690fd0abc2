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
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// stepInterval is how often the tracker looks at the time while some receiver is
// at work.
const stepInterval = 10 * time.Millisecond

var errGone = errors.New("it left or failed before it had the whole file")

// source is a file that this node sends. It connects a tracker to the receivers' streams.
type source struct {
	service  *Service
	manifest manifest
	mode     fs.FileMode
	file     *sharedFile
	temp     *tempfile.File  // the same file, if it is a folder's archive
	life     context.Context // its end closes the receivers' streams
	end      context.CancelFunc

	mu      cond.Monitor
	tracker *tracker
	streams map[index]*orderStream
}

// orderStream is the stream to a receiver. Orders are few and small, and never fill
// its window, so sending one does not block.
type orderStream struct {
	rpc.Member[order, report]
	sent order
}

// openSource reads a file once, and keeps it open: a new file of the same name does
// not disturb the transfer.
func (s *Service) openSource(ctx context.Context, path string, progress func()) (*source, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err != nil {
		return nil, readError(path, err)
	} else if info.IsDir() {
		return nil, folderError(path)
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: save it as one first", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	src, err := s.newSource(ctx, file, progress)
	if err != nil {
		file.Close()
		return nil, readError(path, err)
	}
	return src, nil
}

func folderError(path string) error {
	return fmt.Errorf("%s is a folder: copy it with phx cp -r", path)
}

// newSource takes the file over, unless it fails.
func (s *Service) newSource(ctx context.Context, file *os.File, progress func()) (*source, error) {
	src := &source{service: s, streams: map[index]*orderStream{}}
	if err := src.read(ctx, file, progress); err != nil {
		return nil, err
	}
	src.life, src.end = context.WithCancel(s.life)
	src.file = s.share(file, src.manifest.Blob.Size, src.manifest.Blob.Size)
	self := s.members.Self()
	src.tracker = newTracker(src.manifest.Blob.Size, supplier{self.ID, src.file.fileID}, firstAddr(self.Addrs), rand.New(rand.NewPCG(rand.Uint64(), 0)))
	return src, nil
}

func (src *source) read(ctx context.Context, file *os.File, progress func()) error {
	before, err := file.Stat()
	if err != nil {
		return err
	}
	src.mode = before.Mode().Perm()
	src.manifest, err = makeManifest(ctx, file, before.Size(), progress)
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
	src.service.unshare(src.file)
	if src.temp != nil {
		src.temp.Close()
	}
}

// dismiss tells the receivers that all have finished. Each cleans up, and then closes its stream.
func (src *source) dismiss() {
	src.mu.Lock()
	defer src.mu.Unlock()
	for _, stream := range src.streams {
		stream.Send(order{End: true})
	}
}

// run steps the tracker until the source ends, or finished returns true. That is called
// after each step, with the lock held.
func (src *source) run(finished func() bool) {
	src.mu.Lock()
	defer src.mu.Unlock()
	for src.life.Err() == nil {
		if src.step(); finished() {
			return
		}
		pause, cancel := src.life, func() {}
		if slices.ContainsFunc(src.tracker.entries, func(e *entry) bool { return !e.finished() }) {
			pause, cancel = context.WithTimeout(src.life, stepInterval)
		}
		_ = src.mu.Changed.Wait(pause, &src.mu.Mutex) // a timeout calls for a step too
		cancel()
	}
}

func (src *source) step() {
	if err := src.file.readErr.Load(); err != nil && errors.Is(*err, io.EOF) {
		src.tracker.abort(errChanged)
	} else if err != nil {
		src.tracker.abort(fmt.Errorf("the source cannot read the file: %w", files.WithoutPath(*err)))
	}
	src.tracker.step(time.Now())
	for s, stream := range src.streams {
		if e := src.tracker.entries[s]; e.gone {
			stream.Close()
		} else if stream.sent != e.order {
			if e.order.Parent != stream.sent.Parent {
				src.service.log.Debug("file distribution: a new parent", "node", e.addr, "parent", src.tracker.entries[e.parent].addr, "have", e.report.Have)
			}
			stream.sent = e.order
			stream.Send(e.order)
		}
	}
}

func (src *source) admit(node peer.ID, addrs []string) index {
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.tracker.admit(time.Now(), node, firstAddr(addrs))
}

func (src *source) drop(s index, err error) {
	src.mu.Update(func() {
		delete(src.streams, s)
		src.tracker.drop(time.Now(), s, err)
	})
}

// serveReceiver passes a receiver's reports to the tracker, until its stream ends.
func (src *source) serveReceiver(s index, stream rpc.Member[order, report]) {
	defer src.drop(s, errGone)
	defer closeWith(src.life, stream.Conn)()
	src.mu.Update(func() { src.streams[s] = &orderStream{Member: stream} })
	for r, err := stream.Receive(); err == nil; r, err = stream.Receive() {
		src.mu.Update(func() {
			if from, ok := src.tracker.awaited[s]; ok && r.Probed == src.streams[s].sent.Probe.Number {
				src.service.log.Debug("file distribution: a probe", "node", src.tracker.entries[s].addr, "from", src.tracker.entries[from].addr, "delay", r.Delay)
			}
			src.tracker.onReport(time.Now(), s, r)
		})
	}
}
