package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/phx-grid/phx/internal/files"
)

var errOtherJob = errors.New("another job has put its checkpoints there")

// Create is a [Store]. It begins a checkpoint under a name that no resume will read.
func (d *Dir) Create() (Draft, error) { return d.create(false) }

// CreateFinished is the [Store] for the record of a job that has succeeded.
func (d *Dir) CreateFinished() (Draft, error) { return d.create(true) }

func (d *Dir) create(finished bool) (Draft, error) {
	draft, err := os.CreateTemp(d.path, draftPattern)
	if err != nil {
		return Draft{}, d.writeError(err)
	}
	discard := func() {
		// Either may fail after a commit. A draft that stays is cleared by the next OpenDir.
		_ = draft.Close()
		_ = os.Remove(draft.Name())
	}
	commit := func() (File, error) {
		defer discard()
		f, err := d.adopt(draft, finished)
		if err != nil {
			return nil, d.writeError(err)
		}
		return f, nil
	}
	return Draft{files.Explained(draft.Write, d.writeError), commit, discard}, nil
}

// adopt puts a draft safely on disk, and makes it the newest checkpoint. Older ones
// go only once its new name is on disk too, so that a power cut at any moment
// leaves a whole one.
func (d *Dir) adopt(draft *os.File, finished bool) (File, error) {
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed { // the folder may be another driver's by now
		return nil, fs.ErrClosed
	}
	entries, _, err := d.list()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(e entry) bool { return !slices.Contains(d.own, e) }) {
		return nil, errOtherJob
	}
	added := entry{d.last + 1, finished}
	name := d.name(added)
	// Unlike a rename, a link replaces nothing. Some file systems have none.
	if err = os.Link(draft.Name(), name); errors.Is(err, fs.ErrExist) {
		return nil, errOtherJob
	} else if err != nil {
		if err := os.Rename(draft.Name(), name); err != nil {
			return nil, err
		}
	}
	d.last++
	d.own = append([]entry{added}, entries...)
	if err := files.SyncFolder(d.path); err != nil {
		return nil, errors.Join(err, os.Remove(name))
	}
	f, err := Open(name)
	if err != nil {
		return nil, errors.Join(err, os.Remove(name))
	}
	if err := d.prune(added, d.whole); err != nil {
		// Windows keeps a file that is still open. The next commit tries again.
		d.log.Debug("an old checkpoint stays for now", "err", err)
	}
	d.whole = added
	return f, nil
}

// prune removes the job's checkpoints but those to keep, the oldest first.
func (d *Dir) prune(keep ...entry) error {
	entries, _, err := d.list()
	for _, e := range slices.Backward(entries) {
		if slices.Contains(d.own, e) && !slices.Contains(keep, e) {
			err = errors.Join(err, os.Remove(d.name(e)))
		}
	}
	return err
}
