package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/phx-grid/phx/internal/files"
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

// Draft is a checkpoint being written. It ends with a call of Commit that succeeds, or else of Discard.
type Draft struct {
	io.Writer
	// Commit makes the draft its store's newest checkpoint. If that fails,
	// the earlier checkpoints are as they were.
	Commit  func() (File, error)
	Discard func()
}

// Store is a place for a job's checkpoints. Each call begins one.
type Store func() (Draft, error)

// file is a [File] on disk or in memory.
type file struct {
	*io.SectionReader
	name  string
	close func() error
}

func (f file) Name() string { return f.name }
func (f file) Close() error { return f.close() }

// wholeFile returns all of f as a [File]. If it cannot, it calls closeFile.
func wholeFile(f *os.File, closeFile func() error) (File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, closeFile())
	}
	return file{io.NewSectionReader(f, 0, info.Size()), f.Name(), closeFile}, nil
}

// scratchFile is a [File] of [Scratch].
type scratchFile struct {
	File
	temp *tempfile.File
}

// Scratch is a [Store] of unlinked files in [tempfile.Dir], which last until
// they are closed or the process ends.
func Scratch() (Draft, error) {
	f, err := tempfile.New("")
	if err != nil {
		return Draft{}, fmt.Errorf("write a checkpoint: %w", err)
	}
	explain := func(err error) error {
		return fmt.Errorf("write a checkpoint: %w; make room there, or name another folder with TMPDIR or --checkpoint-dir", err)
	}
	commit := func() (File, error) {
		whole, err := wholeFile(f.File, f.Close)
		if err != nil {
			return nil, err
		}
		return scratchFile{whole, f}, nil
	}
	discard := func() { _ = f.Close() } // nothing in it is wanted
	return Draft{files.Explained(f.Write, explain), commit, discard}, nil
}

// ScratchBudget returns the bytes that a checkpoint may take in [Scratch] if the job could
// do without it there: half of the free space, and little of a folder that is in memory.
func ScratchBudget() int64 {
	const inMemory, ofUnknownDisk = 256 << 20, 4 << 30
	dir, err := tempfile.Dir()
	if err != nil {
		return 0
	}
	free, known := tempfile.Free(dir)
	switch {
	case !known:
		return ofUnknownDisk
	case tempfile.InMemory(dir):
		return min(free/2, inMemory)
	}
	return free / 2
}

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

// Memory keeps checkpoints in memory, for simulations and tests. The zero value is ready.
type Memory struct {
	// Latest is the one committed last, or nil. Closing it does nothing.
	Latest File
}

// Create is a [Store].
func (m *Memory) Create() (Draft, error) {
	var data bytes.Buffer
	commit := func() (File, error) {
		m.Latest = memoryFile(data.Bytes())
		return m.Latest, nil
	}
	return Draft{&data, commit, func() {}}, nil
}

func memoryFile(data []byte) File {
	return file{io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), "(memory)", func() error { return nil }}
}
