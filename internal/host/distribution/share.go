package distribution

import (
	"context"
	"os"
	"sync"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/rpc"
)

// sharedFile is a file that others may pull, as far as it has been written. They read from
// the file, so a slow one delays nobody else and takes no memory.
type sharedFile struct {
	fileID fileID
	file   *os.File
	size   int64

	mu      sync.Mutex
	changed cond.Var
	have    int64
	closed  bool
	err     error // of a read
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
	f.change(func() { f.closed = true })
	f.file.Close()
}

func (f *sharedFile) change(update func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	update()
	f.changed.Raise()
}

func (f *sharedFile) readErr() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// awaitBytes waits for bytes beyond an offset and returns their number, or 0 if none will come.
func (f *sharedFile) awaitBytes(ctx context.Context, offset int64) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed.Until(ctx, &f.mu, func() bool { return f.have > offset || f.closed }) != nil || f.closed {
		return 0
	}
	return f.have - offset
}

func (s *Service) servePull(ctx context.Context, stream rpc.Member[rpc.None, pullRequest]) {
	r, err := stream.Receive()
	s.mu.Lock()
	f := s.shared[r.FileID]
	s.mu.Unlock()
	if err != nil || f == nil || r.Offset < 0 {
		return
	}
	buf := make([]byte, pieceBytes)
	for at := r.Offset; at < f.size; {
		for at >= r.Until {
			if r, err = stream.Receive(); err != nil {
				return
			}
		}
		piece := buf[:min(pieceBytes, f.awaitBytes(ctx, at))]
		if len(piece) == 0 {
			return
		}
		if _, err := f.file.ReadAt(piece, at); err != nil {
			f.change(func() { f.err = err })
			return
		}
		if _, err := stream.Conn.Write(piece); err != nil {
			return
		}
		at += int64(len(piece))
	}
}
