package checkpoint

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

// File is a stored checkpoint. It stays readable until Close, even if its
// store has since replaced it.
type File interface {
	io.ReaderAt
	Size() int64
	Name() string
	Close() error
}

// Draft is a checkpoint being written. It ends with Commit or Discard.
type Draft interface {
	io.Writer
	// Commit makes the draft its store's newest checkpoint. If that fails the
	// draft is discarded, and the earlier checkpoints are as they were.
	Commit() (File, error)
	// Discard drops the draft. After Commit it does nothing.
	Discard()
}

// Store is a place for a job's checkpoints.
type Store interface {
	Create() (Draft, error)
}

// file is a [File] on disk or in memory.
type file struct {
	*io.SectionReader
	name  string
	close func() error
}

func (f file) Name() string { return f.name }
func (f file) Close() error { return f.close() }

// Scratch returns a store of unlinked files in [tempfile.Dir], which last until
// they are closed or the process ends.
func Scratch() Store { return scratch{} }

var warnOfMemory sync.Once

// CheckScratch makes sure that a job without a folder has a place for its
// checkpoints and messages, which it may first need after hours.
func CheckScratch(log *slog.Logger) error {
	dir, err := tempfile.Dir()
	if err == nil && tempfile.InMemory(dir) {
		warnOfMemory.Do(func() {
			log.Warn("temporary files take up memory: for a large job, name a folder on a disk with TMPDIR or --checkpoint-dir", "folder", dir)
		})
	}
	return err
}

type scratch struct{}

func (scratch) Create() (Draft, error) {
	f, err := tempfile.New("")
	if err != nil {
		return nil, fmt.Errorf("write a checkpoint: %w", err)
	}
	return &scratchDraft{file: f}, nil
}

type scratchDraft struct {
	file      *tempfile.File
	size      int64
	committed bool
}

func (d *scratchDraft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	d.size += int64(n)
	if err != nil {
		return n, fmt.Errorf("write a checkpoint: %w; make room there, or name another folder with TMPDIR or --checkpoint-dir", err)
	}
	return n, nil
}

func (d *scratchDraft) Commit() (File, error) {
	d.committed = true
	return file{io.NewSectionReader(d.file, 0, d.size), d.file.Name(), d.file.Close}, nil
}

func (d *scratchDraft) Discard() {
	if !d.committed {
		_ = d.file.Close() // nothing in it is wanted
	}
}

// Memory is a store in memory, for simulations and tests. The zero value is ready.
type Memory struct{ latest File }

// Create begins a checkpoint.
func (m *Memory) Create() (Draft, error) { return &memoryDraft{store: m}, nil }

// Latest returns the checkpoint committed last, or nil. Closing it does nothing.
func (m *Memory) Latest() File { return m.latest }

type memoryDraft struct {
	bytes.Buffer
	store *Memory
}

func (d *memoryDraft) Commit() (File, error) {
	d.store.latest = memoryFile(d.Bytes())
	return d.store.latest, nil
}

func (*memoryDraft) Discard() {}

func memoryFile(data []byte) File {
	return file{io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), "(memory)", func() error { return nil }}
}
