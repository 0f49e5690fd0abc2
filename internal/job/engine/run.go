package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// Run drives a job; see [cell.Cluster].
func (e *Engine) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	return e.RunWith(ctx, spec, RunOptions{})
}

// RunOptions are what the runtime's own callers can add to a spec.
type RunOptions struct {
	// Only, if set, keeps the job to these nodes, which work on it even if they have no workers.
	Only []peer.ID
	// ID, if set, is the job's.
	ID string
	// KeepFinished is for a job that may be resumed even after it has succeeded, because it
	// is one step of a program. It then leaves a record of its input and output in its
	// CheckpointDir. From that, a resume repeats Drive without running any cell.
	KeepFinished bool
	// Subfolder is the job's place in the folder of [Engine.SaveParked].
	Subfolder string
}

// RunWith is Run with options.
func (e *Engine) RunWith(ctx context.Context, spec cell.Spec, options RunOptions) (cell.Report, error) {
	d, err := newDriver(ctx, e, spec, options)
	if err != nil {
		return cell.Report{}, err
	}
	e.mu.Lock()
	if e.drivers[e.ownKey(d.id)] = d; e.draining {
		d.fail(errStopped)
	}
	d.setPaused(e.paused)
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.drivers, e.ownKey(d.id))
		close(d.done)
	}()
	return d.run()
}

// NewJobID returns a fresh ID for a job of an app.
func NewJobID(app string) string { return app + "-" + strings.ToLower(rand.Text()[:6]) }

// NextJobID returns the ID for the next job that the node drives.
func (e *Engine) NextJobID(app string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	id := cmp.Or(e.cfg.FirstJobID, NewJobID(app))
	e.cfg.FirstJobID = ""
	return id
}
