package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/job/checkpoint"
)

// SavedError is why a parked job ends once [Engine.SaveParked] has saved it.
type SavedError struct {
	Dir string
	// Member has the folder, unless that is on the user's machine.
	Member string
}

func (e SavedError) Error() string {
	where := ""
	if e.Member != "" {
		where = " on " + e.Member
	}
	return fmt.Sprintf("interrupted while the job was parked; its checkpoint is saved%s: run the same command with --checkpoint-dir %s --resume to go on", where, e.Dir)
}

// SaveParked is for a process that is told to stop. Of the jobs that it drives, those that
// are parked and have no folder would take all their work with them. It puts their
// checkpoints into a new folder, and returns that, or "" if there are no such jobs.
//
// The jobs stay as they are. After an error, which is worded for the user, the caller
// should leave them waiting until it is told to stop once more.
func (e *Engine) SaveParked(ctx context.Context) (dir string, err error) {
	for _, d := range e.allDrivers() {
		file, err := d.parkedCheckpoint(ctx)
		if file != nil && dir == "" {
			dir, err = newFolder()
		}
		if file != nil && err == nil {
			err = checkpoint.Preserve(file, filepath.Join(dir, d.Subfolder))
		}
		if err != nil {
			return "", fmt.Errorf("job %s is parked, and cannot be saved for --resume: %w. It goes on waiting for nodes; signal again to discard it",
				d.id, errors.Join(err, os.RemoveAll(dir)))
		}
	}
	return dir, nil
}

// newFolder makes one beside the files of [checkpoint.Scratch].
func newFolder() (string, error) {
	parent, err := tempfile.Dir()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "phx-parked-")
}

// parkedCheckpoint waits for [cellexec.Driver.Parked] to have an answer.
func (d *driver) parkedCheckpoint(ctx context.Context) (file checkpoint.File, err error) {
	if d.dir != nil {
		return nil, nil
	}
	warned := false
	_ = d.until(ctx, call{}, func() (settled bool) { // it fails only if the job has ended, or is about to
		if file, settled, err = d.state.Parked(); !settled && !warned {
			warned = true
			d.engine.cfg.Logger.Warn("waiting for the checkpoint of a job that parks, to save it; signal again to discard it", "job", d.id)
		}
		return settled
	})
	return file, err
}
