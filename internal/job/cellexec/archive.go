package cellexec

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/space/delivery"
)

const (
	// diskRest is how long the driver does without its disk after a failure.
	diskRest = 30 * time.Second
	// historySlice is how much of the input and output is copied in one step.
	historySlice = 8 << 20
)

// writing is the driver's use of its disk.
type writing struct {
	// commitTask waits for the owner. diskBusy is set until it is done.
	commitTask *job.Task
	diskBusy   bool
	diskBack   time.Time
}

// archive is a checkpoint on its way to disk; see format.go for its contents.
type archive struct {
	of    *snapshot
	draft checkpoint.Draft
	w     *checkpoint.Writer
	// The shares come under this order. senders are in the middle of one.
	order   uint64
	senders map[uint64]bool
	missing int
	// These say how much of the history has been written.
	inputs            uint64
	digests, outputs  spool.Position
	committing, spent bool
	file              checkpoint.File
}

func (d *Driver) diskWorks() bool { return !d.diskBusy && d.env.Passed(d.diskBack) }

func (d *Driver) beginArchive(s *snapshot, order uint64, shares int) {
	draft, err := d.cfg.Store.Create()
	if err != nil {
		d.diskFailed(err)
		return
	}
	d.gen.archive = &archive{
		of: s, draft: draft, w: checkpoint.NewWriter(draft),
		order: order, senders: map[uint64]bool{}, missing: shares,
	}
}

// diskFailed does without the file. So can the job, and a checkpoint that is in
// memory too.
func (d *Driver) diskFailed(err error) {
	d.cfg.Logger.Warn("cannot write a checkpoint to disk", "error", err, "next_try_in", diskRest)
	g := d.gen
	d.diskBack, g.spoiled = d.env.Now().Add(diskRest), g.spoiled || g.cutting == nil || !g.cutting.memory
	g.dropArchive()
}

func (g *generation) dropArchive() {
	a := g.archive
	if g.archive = nil; a == nil {
		return
	}
	switch a.spent = true; {
	case !a.committing:
		a.draft.Discard()
	case a.file != nil && a.of.file == nil:
		a.file.Close()
	}
}

// takeShare writes a piece of a share.
func (d *Driver) takeShare(msg delivery.Delivery) {
	a := d.gen.archive
	var err error
	switch {
	case a == nil:
	case msg.Tag == tagShareBegin:
		header, err := readShareHeader(msg.Data)
		a.senders[msg.From] = err == nil && header.order == a.order
	case !a.senders[msg.From] || a.missing == 0:
	case msg.Tag == tagShareCell:
		err = a.w.Write(recordCell, nil, msg.Data)
	case msg.Tag == tagShareMail:
		err = a.w.Write(recordMail, nil, msg.Data)
	default:
		a.senders[msg.From] = false
		a.missing--
	}
	if err != nil {
		d.diskFailed(err)
	}
}

// archived takes the archive further once its shares are in, and reports whether
// it is on disk. If so, its snapshot has the file.
func (d *Driver) archived() bool {
	a := d.gen.archive
	switch {
	case a.file != nil:
		a.of.file = a.file
		return true
	case a.missing > 0 || a.committing:
		return false
	}
	done, err := d.writeHistory(a)
	if done && err == nil {
		err = a.w.Write(recordManifest, d.manifest(a.of), nil)
	}
	if err != nil {
		d.diskFailed(err)
	} else if done {
		d.commit(a)
		return false
	}
	d.env.WakeBy(d.env.Now()) // to go on, after whatever else is waiting
	return false
}

// writeHistory adds some of what a new driver needs to bring Drive to the cut.
func (d *Driver) writeHistory(a *archive) (done bool, err error) {
	if !d.cfg.Durable {
		return true, nil
	}
	for limit := a.digests + a.outputs + historySlice; a.digests+a.outputs < limit && err == nil; {
		var head, body []byte
		switch {
		case a.inputs < a.of.fed.inputs:
			if head, _, a.digests, err = d.input.digests.Read(a.digests); err == nil {
				a.inputs, err = a.inputs+1, a.w.Write(recordInput, head, nil)
			}
		case a.outputs < d.output.backlog.End():
			if head, body, a.outputs, err = d.output.backlog.Read(a.outputs); err != nil {
				break
			}
			if o, _ := readOutputHead(head); o.count <= a.of.heard[o.from].count { // we wrote it
				o.inputs = min(o.inputs, a.of.fed.inputs)
				err = a.w.Write(recordOutput, o.encode(), body)
			}
		default:
			return true, nil
		}
	}
	return false, err
}

func (d *Driver) commit(a *archive) {
	var file checkpoint.File
	a.committing, d.diskBusy = true, true
	d.commitTask = &job.Task{Work: func() (err error) {
		if err = a.w.Finish(); err != nil {
			a.draft.Discard()
			return err
		}
		file, err = a.draft.Commit()
		return err
	}, Then: func(err error) {
		switch d.diskBusy = false; {
		case a.spent && err == nil:
			file.Close()
		case a.spent:
		case err != nil:
			d.diskFailed(fmt.Errorf("commit: %w", err))
		default:
			a.file = file
		}
		d.step()
	}}
}
