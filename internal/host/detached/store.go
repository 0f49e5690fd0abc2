package detached

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/phx-grid/phx/internal/files"
)

const (
	// format is the version of the files that this release writes.
	format = 1
	// maxRecords bounds the files in a store.
	maxRecords = 100
)

// store is a folder with a JSON file for each job. Members that have the same
// home and token share it.
type store struct {
	dir string
	err error // why there is no folder

	saving sync.Mutex
}

// clusterStore returns the store of one cluster, so that another's members do not answer
// from it. It is under cache, or else under the user's cache folder.
func clusterStore(cache, token string) *store {
	var err error
	if cache == "" {
		cache, err = os.UserCacheDir()
	}
	cluster := sha256.Sum256([]byte("phx detached jobs\x00" + token))
	return &store{dir: filepath.Join(cache, "phx", "jobs", hex.EncodeToString(cluster[:4])), err: err}
}

func (s *store) path(job string) string { return filepath.Join(s.dir, url.QueryEscape(job)+".json") }

// createTemp creates a file that is the caller's to remove.
func (s *store) createTemp() (*os.File, error) {
	if s.err != nil {
		return nil, s.err
	}
	if err := files.MkdirOwn(s.dir); err != nil {
		return nil, err
	}
	return os.CreateTemp(s.dir, "*.tmp")
}

// readOwn refuses a file that another user may have put there.
func readOwn(path string) ([]byte, error) {
	if err := files.CheckOwn(path); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// load returns nil for a job that it has no record of.
func (s *store) load(job string) (*Record, error) {
	if s.err != nil {
		return nil, nil
	}
	data, err := readOwn(s.path(job))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r Record
	switch err := json.Unmarshal(data, &r); {
	case r.Format > format:
		return nil, fmt.Errorf("%s has format %d: read it with a newer phx", s.path(job), r.Format)
	case err != nil || r.Format < 1:
		return nil, fmt.Errorf("%s is damaged", s.path(job))
	}
	return &r, nil
}

// save replaces an older revision only: a copy may come late, and the folder may
// be shared.
func (s *store) save(r Record) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	old, _ := s.load(r.Job) // a damaged one is replaced
	if old != nil && old.Revision >= r.Revision {
		return nil
	}
	f, err := s.createTemp()
	if err != nil {
		return err
	}
	r.Format = format
	if err = errors.Join(json.NewEncoder(f).Encode(r), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), s.path(r.Job))
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	if old == nil {
		s.prune()
	}
	return nil
}

// prune removes the oldest files, also temporary ones that a killed node has left.
func (s *store) prune() {
	entries, _ := os.ReadDir(s.dir) // what cannot be listed stays
	var infos []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int {
		return cmp.Or(b.ModTime().Compare(a.ModTime()), cmp.Compare(b.Name(), a.Name()))
	})
	for _, f := range infos[min(len(infos), maxRecords):] {
		_ = os.Remove(filepath.Join(s.dir, f.Name())) // another member may have
	}
}
