// Package store keeps the records of detached jobs, and their files, on one host's disk.
//
// Hosts may share a cache folder, so each has a folder of its own in it:
//
//	phx/jobs/CLUSTER/HOST.lock                  locked, and touched, while the host lives
//	phx/jobs/CLUSTER/HOST/JOB.job/record.json   see format.go
//	phx/jobs/CLUSTER/HOST/JOB.job/SHA256-SIZE   a file of the job, named by its contents
//	phx/jobs/CLUSTER/HOST/tmp-*                 files on their way in, and the folders that jobs run in
//
// store.go has the records, blobs.go the files and their budget, and orphans.go takes over
// what a host that has gone has left behind.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	recordName  = "record.json"
	jobSuffix   = ".job"
	lockSuffix  = ".lock"
	tempPattern = "tmp-*"
)

// Store is one host's folder. It is made when it is first written. It is safe for concurrent use.
type Store struct {
	cluster, dir string
	err          error // why there is no folder
	budget       int64

	mu   sync.Mutex
	lock *flock.Flock // nil until the folder is made
	// pins counts, by their paths, the files that no record names yet.
	pins map[string]int
	// arriving is the size of the files that are being written.
	arriving int64
}

// New returns the store of a host. It is under cache, or else under the user's cache folder.
// Each token has a folder of its own, so that another cluster's members do not answer
// from it. A budget of 0 stands for the default.
func New(cache, token string, host peer.ID, budget int64) *Store {
	s := &Store{budget: budget, pins: map[string]int{}}
	if cache == "" {
		cache, s.err = os.UserCacheDir()
	}
	if s.err == nil {
		cache, s.err = filepath.Abs(cache)
	}
	cluster := sha256.Sum256([]byte("phx detached jobs\x00" + token))
	s.cluster = filepath.Join(cache, "phx", "jobs", hex.EncodeToString(cluster[:4]))
	s.dir = filepath.Join(s.cluster, host.String())
	return s
}

// create makes sure of the folder, which may also have been cleaned away.
func (s *Store) create() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.err
	if err == nil && s.lock == nil {
		if err = files.MkdirOwn(s.cluster); err == nil {
			s.lock, err = createLock(s.dir + lockSuffix)
		}
	}
	if err == nil {
		err = files.MkdirOwn(s.dir)
	}
	if err != nil {
		return fmt.Errorf("the host has nowhere to keep detached jobs (%w): start it with XDG_CACHE_HOME set to a folder that it may write", err)
	}
	return nil
}

// Close leaves the folder to the next host that looks.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = errors.New("it has stopped"); s.lock != nil {
		_ = os.Remove(s.dir) // fails if jobs are left
		s.lock.Close()
		_ = os.Remove(s.lock.Path()) // one that stays only delays the next host
	}
}

func (s *Store) jobDir(job string) string {
	return filepath.Join(s.dir, url.QueryEscape(job)+jobSuffix)
}

// Path returns where a file of a job is, if the store has it.
func (s *Store) Path(job string, b distribution.Blob) string {
	return filepath.Join(s.jobDir(job), b.String())
}

// Has reports whether the store has a file of a job.
func (s *Store) Has(job string, b distribution.Blob) bool {
	info, err := os.Stat(s.Path(job, b))
	return err == nil && info.Size() == b.Size
}

// WorkDir makes a folder for a job's process, which the caller removes.
func (s *Store) WorkDir() (string, error) {
	if err := s.create(); err != nil {
		return "", err
	}
	return os.MkdirTemp(s.dir, tempPattern)
}

// Save replaces a job's record. Once it has returned, the record and its files outlast a power cut.
func (s *Store) Save(r record.Record) error {
	if err := s.create(); err != nil {
		return err
	}
	f, err := os.CreateTemp(s.dir, tempPattern)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // after the rename there is none
	_, err = f.Write(encode(r))
	if err := errors.Join(err, f.Sync(), f.Close(), files.MkdirOwn(s.jobDir(r.Job)), files.SyncFolder(s.dir)); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), filepath.Join(s.jobDir(r.Job), recordName)); err != nil {
		return err
	}
	return files.SyncFolder(s.jobDir(r.Job))
}

// Keep removes a job's files but for those of the records. With none, it removes its record too.
func (s *Store) Keep(job string, records []record.Record) {
	var keep []string
	for _, r := range records {
		for _, b := range slices.Concat(r.Needed(), r.Spare()) {
			keep = append(keep, b.String())
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// What cannot be removed now is tried again at the next call.
	dir := s.jobDir(job)
	if len(records) == 0 {
		_ = os.Remove(filepath.Join(dir, recordName))
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); e.Name() != recordName && s.pins[path] == 0 && !slices.Contains(keep, e.Name()) {
			_ = os.Remove(path)
		}
	}
	if len(records) == 0 {
		_ = os.Remove(dir)
	}
}
