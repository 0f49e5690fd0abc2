package cellexec

// The history is what a new driver needs to bring Drive to a checkpoint: a digest of each
// input, and the output that Drive has read. A job with a folder keeps all of it. A job
// without one is resumed only if it is stopped while it is parked, so it keeps a history
// that costs next to nothing: checksums in place of digests, and only up to a bound.

import (
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
)

const (
	// maxReadOutput stays well below spoolMemory, so that keeping it sends no output to disk.
	maxReadOutput = spoolMemory / 2
	// The checksums of the input may take spoolMemory, or one part in checksumShare of the
	// cells' size. Each checkpoint on disk has all of them.
	checksumShare = 32
)

func (d *Driver) keepsHistory() bool { return d.historyLost == nil }

// rememberInput adds an input to the history. A job without a folder needs dataSum, its data's CRC-32C.
func (d *Driver) rememberInput(e *envelope, dataSum uint32) error {
	head := inputHead{elapsed: d.Elapsed()}
	switch d.limitHistory(); {
	case d.cfg.Durable:
		head.digest = e.digest()
	case d.keepsHistory():
		head.digest = e.checksum(dataSum)
	default:
		return nil
	}
	return d.input.digests.Append(head.encode(), nil)
}

// limitHistory gives up the history of a job without a folder once it is too long.
func (d *Driver) limitHistory() {
	switch {
	case d.cfg.Durable || !d.keepsHistory():
		return
	case d.output.read > maxReadOutput:
		d.historyLost = fmt.Errorf("it has given over %s of output, which only a job with a --checkpoint-dir keeps", size(maxReadOutput))
	case int64(d.input.digests.End()) > max(spoolMemory, d.layout.bytes/checksumShare):
		d.historyLost = fmt.Errorf("it has had over %d messages of input, of which only a job with a --checkpoint-dir keeps track", d.input.count-1)
	default:
		return
	}
	d.input.digests.Close()
	d.output.backlog.Trim(d.output.read)
}

// Parked returns the checkpoint of a parked job, from which another driver could resume. An
// error says why there is none. Both are nil if the job is not parked, or has no work to
// lose. settled is false while the checkpoint is on its way to the disk.
//
// The file stays the driver's, which closes it if the job goes on.
func (d *Driver) Parked() (file checkpoint.File, settled bool, err error) {
	g := d.gen
	inMemory := d.latest != d.base && checkpoint.Complete(d.members, d.latest.shards)
	switch {
	case d.ended():
		return nil, true, nil
	case g.checkpoint != nil && g.checkpoint.parks:
		return nil, false, nil
	case !d.placedOnce || g.running() || !g.fitsSince.IsZero():
		return nil, true, nil
	case inMemory && d.env.Now().Before(d.diskRetryAt):
		return nil, true, errors.New("its checkpoint could not be written to disk")
	case inMemory || d.write != nil || d.latest != d.base && d.members.Any((*job.Member).Pending):
		return nil, false, nil
	case d.base.file != nil && !d.base.resumable:
		return nil, true, d.historyLost
	}
	return d.base.file, true, nil
}
