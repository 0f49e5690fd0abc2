package detached

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
)

const (
	// lookEvery is how often a host looks for a new checkpoint.
	lookEvery = 50 * time.Millisecond
	// saveEvery is how far the log and the progress in a record may be behind.
	saveEvery = 5 * time.Second
	// healthyAfter is how long a process must run to count as getting somewhere, if it takes no checkpoints.
	healthyAfter = 10 * time.Minute
)

// saver is the part of an attempt that brings the process's work into the record.
type saver struct {
	checkpointDir string
	// checkpoints are those for the record. skipped names the last that it could not have.
	checkpoints []record.File
	skipped     string
	// advanced is set once the job has got somewhere.
	advanced bool
	// logFile has the log up to the revision savedLog.
	logFile  *distribution.Blob
	savedLog int64
}

func (a *attempt) keepSaving(ctx context.Context) {
	began, savedAt := time.Now(), time.Now()
	for tick := time.Tick(lookEvery); ; {
		select {
		case <-tick:
		case <-a.saveDue:
		case <-ctx.Done():
			return
		}
		var copied, changed bool
		a.mu.Lock()
		if r, c := a.led(a.job), a.table.Copying(a.job); r != nil {
			copied, changed = c.Wanted == 0 || c.Current > 0, a.log.Revision() != a.savedLog || a.progress != r.Progress || a.advanced && r.Attempts > 0
		}
		a.mu.Unlock()
		if !copied { // checkpoints that come faster than they can be copied are passed over
			continue
		}
		a.advanced = a.advanced || time.Since(began) > healthyAfter
		batch := a.store.Batch(a.job)
		if a.addCheckpoints(ctx, batch) || changed && time.Since(savedAt) >= saveEvery {
			a.addLog(batch)
			a.update(a.apply)
			savedAt = time.Now()
		}
		batch.Close()
	}
}

// apply puts what has been added to the store into the record. It needs the lock.
func (a *attempt) apply(r *record.Record) {
	if r.Checkpoints, r.Log, r.Progress = a.checkpoints, a.logFile, a.progress; a.advanced {
		r.Attempts, r.Unfit = 0, 0
	}
}

// addCheckpoints adds the files that are new in the checkpoint folder, and reports whether
// there were any. Those of a subfolder take the place of its last ones, all or none. Files that
// have only vanished stay, as when the job has finished and has yet to write its output.
func (a *attempt) addCheckpoints(ctx context.Context, batch *store.Batch) (added bool) {
	if a.checkpointDir == "" { // no process was started
		return false
	}
	byFolder := map[string][]string{}
	for _, name := range parentconn.ResumeFiles(a.checkpointDir) {
		byFolder[path.Dir(name)] = append(byFolder[path.Dir(name)], name)
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		names := byFolder[folder]
		newest := names[len(names)-1]
		if newest == a.skipped || slices.ContainsFunc(a.checkpoints, named(newest)) {
			continue
		}
		switch files, err := a.addFiles(ctx, batch, names); {
		case err == nil:
			a.checkpoints = slices.DeleteFunc(slices.Clone(a.checkpoints), func(f record.File) bool { return path.Dir(f.Name) == folder })
			a.checkpoints, a.advanced, added = append(a.checkpoints, files...), true, true
		case ctx.Err() != nil || errors.Is(err, fs.ErrNotExist):
		case a.start.Spec.Sweep != nil: // its driver waits for the copy
			a.end(fmt.Errorf("its results cannot be kept: %w", err))
		default:
			if a.skipped == "" {
				a.notef("%s cannot keep a checkpoint, so a takeover would go back further: %v", a.node.Name(), err)
			}
			a.skipped = newest
		}
	}
	return added
}

func named(name string) func(record.File) bool {
	return func(f record.File) bool { return f.Name == name }
}

func (a *attempt) addFiles(ctx context.Context, batch *store.Batch, names []string) (files []record.File, err error) {
	for _, name := range names {
		file := record.File{Name: name}
		if i := slices.IndexFunc(a.checkpoints, named(name)); i >= 0 {
			file = a.checkpoints[i]
		} else if file.Blob, err = a.addFile(ctx, batch, filepath.Join(a.checkpointDir, filepath.FromSlash(name))); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (a *attempt) addFile(ctx context.Context, batch *store.Batch, path string) (distribution.Blob, error) {
	info, err := os.Stat(path)
	if err != nil {
		return distribution.Blob{}, err
	}
	if a.start.Spec.Sweep == nil { // or else they are results, which are kept whatever the budget
		release, err := a.reserve(info.Size())
		if err != nil {
			return distribution.Blob{}, err
		}
		defer release()
	}
	return batch.Link(ctx, path)
}

func (a *attempt) addLog(batch *store.Batch) {
	a.mu.Lock()
	log := record.LogOf(a.log.Since(0))
	a.mu.Unlock()
	if log.Revision() == a.savedLog {
		return
	}
	if blob, err := batch.Add(a.work.Life, bytes.NewReader(log.Encode())); err == nil {
		a.logFile, a.savedLog = &blob, log.Revision()
	} else if a.work.Life.Err() == nil {
		a.node.Config().Logger.Warn("cannot save the log of a detached job", "job", a.job, "error", err)
	}
}

// addOutput adds the file of --out, if the process has written it. A result is kept whatever the budget.
func (a *attempt) addOutput(batch *store.Batch, o *record.Outcome) error {
	if _, err := os.Stat(a.setup.Output); a.setup.Output == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	blob, err := batch.Link(a.work.Life, a.setup.Output)
	o.Output = &blob
	return cmp.Or(err, a.work.Life.Err())
}
