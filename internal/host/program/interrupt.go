package program

import (
	"context"

	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing/peer"
)

// followInterrupt stops the job at the user's request. If a job on cells may be parked,
// it asks the first process to save that, and leaves the rest to onSaved.
func (d *driver) followInterrupt() {
	select {
	case <-d.Interrupted:
	case <-d.ctx.Done():
		return
	}
	var mayBeParked bool
	d.mu.Update(func() {
		mayBeParked = len(d.first.waits) > 0 && d.Options.CheckpointDir == ""
		d.first.saving = mayBeParked
	})
	if mayBeParked {
		d.toFirst <- parentconn.Order{SaveParked: true}
	} else {
		d.stop(context.Canceled)
	}
}

// onSaved takes the first process's answer, or what it says after a signal of its own.
func (d *driver) onSaved(saved parentconn.Saved) {
	d.mu.Lock()
	asked, savedErr := d.first.saving, engine.SavedError{Dir: saved.Dir}
	if d.first.saving = false; d.first.host != (peer.ID{}) {
		savedErr.Member = d.first.name
	}
	d.mu.Unlock()
	switch {
	case saved.Failure != nil:
		d.notify(saved.Failure.Text)
	case saved.Dir != "":
		d.stop(savedErr)
	case asked:
		d.stop(context.Canceled)
	}
}
