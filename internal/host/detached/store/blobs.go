package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/distribution"
)

// unknownDiskBudget is the default where the system does not tell how much of a disk is free.
const unknownDiskBudget = 16 << 30

// copyBytes is how much of a file is read at a time.
const copyBytes = 256 << 10

// ErrBudget reports that files would not fit into the store's budget.
var ErrBudget = errors.New("its disk budget for detached jobs is too small")

// Reserve sets room aside for files that are about to be added, until release is called.
func (s *Store) Reserve(bytes int64) (release func(), err error) {
	if err := s.create(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	used := s.used()
	// By default, half of what would be free without the store.
	budget := int64(unknownDiskBudget)
	if free, known := tempfile.Free(s.dir); known {
		budget = (free + used) / 2
	}
	if budget = cmp.Or(s.budget, budget); bytes > 0 && used+s.arriving+bytes > budget {
		size := func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
		return nil, fmt.Errorf("%w: %s are needed, and %s of %s are left; see --disk, or fetch results with `phx wait`",
			ErrBudget, size(bytes), size(budget-used-s.arriving), size(budget))
	}
	s.arriving += bytes
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.arriving -= bytes
	}), nil
}

func (s *Store) used() (bytes int64) {
	jobs, _ := os.ReadDir(s.dir) // what cannot be listed has just been removed
	for _, job := range jobs {
		if filepath.Ext(job.Name()) != jobSuffix {
			continue
		}
		entries, _ := os.ReadDir(filepath.Join(s.dir, job.Name()))
		for _, e := range entries {
			if b := new(distribution.Blob); b.UnmarshalText([]byte(e.Name())) == nil {
				bytes += b.Size
			}
		}
	}
	return bytes
}

// Batch adds files to one job. They stay until Close, by when a record should name them.
type Batch struct {
	store  *Store
	job    string
	pinned []string
}

// Batch returns an empty batch, which is for one goroutine.
func (s *Store) Batch(job string) *Batch { return &Batch{store: s, job: job} }

// Close lets [Store.Keep] remove the files.
func (b *Batch) Close() {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for _, path := range b.pinned {
		if b.store.pins[path]--; b.store.pins[path] == 0 {
			delete(b.store.pins, path)
		}
	}
	b.pinned = nil
}

// Add adds a file with the contents of r.
func (b *Batch) Add(ctx context.Context, r io.Reader) (distribution.Blob, error) {
	return b.add(func(path string) (distribution.Blob, error) {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return distribution.Blob{}, err
		}
		blob, err := Sum(ctx, io.TeeReader(r, f))
		return blob, cmp.Or(err, f.Sync(), f.Close())
	})
}

// Link adds a file that is on disk already, and never changes.
func (b *Batch) Link(ctx context.Context, from string) (distribution.Blob, error) {
	return b.add(func(path string) (distribution.Blob, error) {
		if err := LinkOrCopy(from, path); err != nil {
			return distribution.Blob{}, err
		}
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return distribution.Blob{}, err
		}
		blob, err := Sum(ctx, f)
		return blob, cmp.Or(err, f.Sync(), f.Close())
	})
}

// add has write make a file, and gives that the name of its contents.
func (b *Batch) add(write func(path string) (distribution.Blob, error)) (distribution.Blob, error) {
	dir, err := b.store.WorkDir()
	if err != nil {
		return distribution.Blob{}, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a leftover goes with the host's folder
	temp := filepath.Join(dir, "file")
	blob, err := write(temp)
	if err != nil {
		return blob, err
	}
	return blob, b.place(temp, blob)
}

// place moves a file to its name in the store.
func (b *Batch) place(from string, blob distribution.Blob) error {
	s, path := b.store, b.store.Path(b.job, blob)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins[path]++
	b.pinned = append(b.pinned, path)
	if err := files.MkdirOwn(s.jobDir(b.job)); err != nil || s.Has(b.job, blob) {
		return err
	}
	return os.Rename(from, path)
}

// Sum reads r to its end, and returns the name of its contents.
func Sum(ctx context.Context, r io.Reader) (distribution.Blob, error) {
	h := sha256.New()
	size, err := io.CopyBuffer(h, files.IOFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return r.Read(p)
	}), make([]byte, copyBytes))
	return distribution.Blob{Sum: [sha256.Size]byte(h.Sum(nil)), Size: size}, err
}

// LinkOrCopy gives a file a second name, in a folder that it makes if need be. Across file
// systems, and on those without links, it copies the file.
func LinkOrCopy(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil || os.Link(from, to) == nil {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, source)
	return cmp.Or(err, f.Sync(), f.Close())
}
