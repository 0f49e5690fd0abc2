package cellexec

import (
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
)

// Suspend stops the cells for good, and writes a last checkpoint to disk. The owner
// closes the driver once it is [Driver.Suspended], or when it cannot wait any longer.
func (d *Driver) Suspend() {
	if !d.suspending {
		d.suspending, d.diskRetryAt = true, time.Time{} // a disk that has failed gets one more try
		d.step()
	}
}

// Suspended reports whether the disk has all of the job's work that it is going to get.
func (d *Driver) Suspended() bool { return d.suspended }

// suspend takes the place of all that an idle generation would begin. It parks a job
// that runs, and saves what is left of one that was recovering.
func (d *Driver) suspend() bool {
	switch {
	case d.suspended || d.committing:
		return false
	case !d.diskWorks(): // the one try has failed
	case d.gen.running():
		return d.takeCheckpoint(true)
	case d.latest != d.base && checkpoint.Complete(d.members, d.latest.shards):
		return d.saveToDisk()
	case d.write != nil || d.latest != d.base && d.members.Any((*job.Member).Pending):
		return false
	}
	d.suspended = true
	return true
}
