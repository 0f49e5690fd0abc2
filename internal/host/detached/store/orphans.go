package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// AdoptInterval is how often a host calls [Store.Adopt], which also shows that it lives.
	AdoptInterval = 15 * time.Second
	// abandonedAfter is the age at which a lock counts as a dead host's, if the system cannot tell.
	abandonedAfter = 4 * AdoptInterval
)

// createLock writes the machine's name into the lock, since on a shared disk the system's
// lock may hold only within one machine. Some clusters mount theirs with no locks at all.
func createLock(path string) (*flock.Flock, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|files.NoFollow))
	if err := os.WriteFile(path, []byte(machine.Name()), 0o600); err != nil {
		return nil, err
	}
	if _, err := lock.TryLock(); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.ENOLCK) {
		return nil, err
	}
	return lock, nil
}

// abandoned reports whether the host of a folder has stopped.
func abandoned(dir string) bool {
	lock := flock.New(dir+lockSuffix, flock.SetFlag(os.O_RDWR|files.NoFollow))
	info, err := os.Stat(lock.Path())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	owner, _ := os.ReadFile(lock.Path()) // Windows refuses while the host lives
	defer lock.Close()
	free, err := lock.TryLock()
	return free && string(owner) == machine.Name() || (free || err != nil) && time.Since(info.ModTime()) > abandonedAfter
}

// Adopt takes over the jobs of hosts that have stopped, and the records of format 1. So jobs
// go on after a reboot, and a later cluster finds the results. It calls take with each record
// once the files are in this store. A record that cannot be read or taken stays on disk.
func (s *Store) Adopt(present func(peer.ID) bool, take func(record.Record) error) (failures []error) {
	s.mu.Lock()
	usable := s.err == nil
	if now := time.Now(); s.lock != nil {
		_ = os.Chtimes(s.lock.Path(), now, now) // without it, the system's lock still shows that the host lives
	}
	s.mu.Unlock()
	if !usable {
		return nil
	}
	entries, _ := os.ReadDir(s.cluster) // most hosts have no such folder
	for _, e := range entries {
		path := filepath.Join(s.cluster, e.Name())
		if owner, err := peer.Parse(e.Name()); err == nil && path != s.dir && !present(owner) && abandoned(path) {
			failures = append(failures, s.adoptFolder(path, take)...)
		} else if strings.HasSuffix(path, ".json") {
			failures = append(failures, s.adoptFormat1(path, take))
		}
	}
	// What has vanished is with another host that came first.
	return slices.DeleteFunc(failures, func(err error) bool { return err == nil || errors.Is(err, fs.ErrNotExist) })
}

func (s *Store) adoptFolder(dir string, take func(record.Record) error) (failures []error) {
	if err := files.CheckOwn(dir); err != nil {
		return []error{err}
	}
	entries, _ := os.ReadDir(dir) // another host may have been quicker
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if r, _, err := load(filepath.Join(path, recordName)); filepath.Ext(path) != jobSuffix || errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, os.RemoveAll(path))
		} else if err != nil {
			failures = append(failures, err)
		} else {
			failures = append(failures, s.adoptJob(path, r, take))
		}
	}
	if os.Remove(dir) == nil {
		failures = append(failures, os.Remove(dir+lockSuffix))
	}
	return failures
}

// adoptJob first moves the job's folder into this store, so that only one host gets it.
func (s *Store) adoptJob(dir string, r record.Record, take func(record.Record) error) error {
	for _, b := range r.Needed() {
		if _, err := os.Stat(filepath.Join(dir, b.String())); err != nil && !r.IsLog(b) {
			return fmt.Errorf("the copy of job %s in %s lacks a file: %v", r.Job, dir, files.WithoutPath(err)) //nolint:errorlint // it is no sign that another host came first
		}
	}
	mine := filepath.Join(s.dir, rand.Text()+jobSuffix)
	if err := s.create(); err != nil {
		return err
	} else if err := os.Rename(dir, mine); err != nil {
		return err
	}
	batch := s.Batch(r.Job)
	defer batch.Close()
	for _, b := range slices.Concat(r.Needed(), r.Spare()) {
		second := filepath.Join(mine, rand.Text())
		err := LinkOrCopy(filepath.Join(mine, b.String()), second)
		if err == nil {
			err = batch.place(second, b)
		}
		if err != nil && !slices.Contains(r.Spare(), b) && !r.IsLog(b) {
			return err
		}
	}
	if err := take(r); err != nil {
		return err
	}
	return os.RemoveAll(mine)
}

func (s *Store) adoptFormat1(path string, take func(record.Record) error) error {
	r, log, err := load(path)
	if err != nil || log == nil {
		return err
	}
	batch := s.Batch(r.Job)
	defer batch.Close()
	blob, err := batch.Add(context.Background(), bytes.NewReader(log.Encode()))
	if r.Log = &blob; err == nil {
		err = take(r)
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}
