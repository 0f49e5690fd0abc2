package cellexec

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// diskRetry is how long the driver does without its disk after a failure.
	diskRetry = 30 * time.Second
	// historySlice is how much of the input and output is copied in one step.
	historySlice = 8 << 20
)

// diskWrite is a checkpoint on its way to disk; see format.go for its contents. The
// shards are written as they arrive, then the history, and then it is committed.
type diskWrite struct {
	of    *snapshot
	draft checkpoint.Draft
	w     *checkpoint.Writer
	// Only the shards sent under this order belong to it. senders are in the middle of one.
	order         uint64
	senders       map[uint64]bool
	missingShards int
	// These say how much of the history has been written.
	inputs           uint64
	digests, outputs spool.Position
	// Once committing is set, the draft belongs to a task. file is its result.
	committing bool
	file       checkpoint.File
}

func (d *Driver) diskWorks() bool { return d.commitBegan.IsZero() && d.env.Passed(d.diskRetryAt) }

// saveToDisk begins to write the latest checkpoint out of the workers' memory.
func (d *Driver) saveToDisk() bool {
	g, s, cmds := d.gen, d.latest, orders{}
	if !d.diskWorks() {
		return d.retryLater()
	}
	for i, shard := range s.shards {
		holders := checkpoint.Holders(d.members, shard)
		from := holders[i%len(holders)]
		if !from.Staying() {
			from = holders[(i+1)%len(holders)]
		}
		cmds.of(from, orderCopy).addTransfer(g.space.Self(), shard)
		cmds[from].Vital, from.Involved = !g.running(), true
	}
	g.beginCopying(func(fault) { d.cleanUp() })
	d.command(cmds, func() {
		g.await(d.advanceDiskWrite, func() {
			d.adopt(s)
			d.cleanUp()
		})
	})
	d.beginDiskWrite(s, d.lastOrder, len(s.shards))
	return true
}

func (d *Driver) beginDiskWrite(s *snapshot, order uint64, shards int) {
	draft, err := d.cfg.Store()
	if err != nil {
		d.diskFailed(err)
		return
	}
	d.gen.diskWrite = &diskWrite{of: s, draft: draft, w: checkpoint.NewWriter(draft), order: order, senders: map[uint64]bool{}, missingShards: shards}
}

// diskFailed gives up the file. The job goes on, and so does a checkpoint that is
// also going to memory.
func (d *Driver) diskFailed(err error) {
	d.cfg.Logger.Warn("cannot write a checkpoint to disk", "error", err, "next_try_in", diskRetry)
	g := d.gen
	if d.diskRetryAt = d.env.Now().Add(diskRetry); g.checkpoint == nil || !g.checkpoint.Memory {
		g.noteFault(faultLost)
	}
	g.dropDiskWrite()
}

func (g *generation) dropDiskWrite() {
	dw := g.diskWrite
	switch g.diskWrite = nil; {
	case dw == nil:
	case !dw.committing:
		dw.draft.Discard()
	case dw.file != nil && dw.of.file == nil:
		dw.file.Close()
	}
}

// writeShard writes a piece of a shard.
func (d *Driver) writeShard(msg delivery.Delivery) {
	var header shardHeader
	var err error
	switch dw := d.gen.diskWrite; {
	case dw == nil:
	case msg.Tag == tagShardBegin:
		dw.senders[msg.From] = rpc.Unmarshal(msg.Data, &header) == nil && header.Order == dw.order
	case !dw.senders[msg.From] || dw.missingShards == 0:
	case msg.Tag == tagShardCell:
		err = dw.w.Write(recordCell, nil, msg.Data)
	case msg.Tag == tagShardMessage:
		err = dw.w.Write(recordMessage, nil, msg.Data)
	default:
		dw.senders[msg.From] = false
		dw.missingShards--
	}
	if err != nil {
		d.diskFailed(err)
	}
}

// advanceDiskWrite goes on writing once the shards are in, and reports whether the
// checkpoint is on disk. If so, its snapshot has the file.
func (d *Driver) advanceDiskWrite() bool {
	dw := d.gen.diskWrite
	if dw.file != nil {
		dw.of.file = dw.file
		return true
	}
	if dw.missingShards > 0 || dw.committing {
		return false
	}
	switch done, err := d.writeHistory(dw); {
	case err != nil:
		d.diskFailed(err)
	case done:
		d.commit(dw)
		return false
	}
	d.env.WakeBy(d.env.Now()) // to go on, after whatever else is waiting
	return false
}

// writeHistory adds a slice of the input digests and of the output, which a new driver
// needs to bring Drive to the cut. After the last slice it adds the manifest.
func (d *Driver) writeHistory(dw *diskWrite) (done bool, err error) {
	for limit := dw.digests + dw.outputs + historySlice; dw.digests+dw.outputs < limit && err == nil; {
		var head, body []byte
		switch {
		case d.cfg.Durable && dw.inputs < dw.of.input.inputs:
			if head, _, dw.digests, err = d.input.digests.Read(dw.digests); err == nil {
				dw.inputs, err = dw.inputs+1, dw.w.Write(recordInput, head, nil)
			}
		case d.cfg.Durable && dw.outputs < d.output.backlog.End():
			if head, body, dw.outputs, err = d.output.backlog.Read(dw.outputs); err != nil {
				break
			}
			if o, _ := readOutputHead(head); o.count <= dw.of.output[o.from].count { // the driver wrote the head itself
				o.inputs = min(o.inputs, dw.of.input.inputs)
				err = dw.w.Write(recordOutput, o.encode(), body)
			}
		default:
			return true, dw.w.Write(recordManifest, d.manifest(dw.of), nil)
		}
	}
	return false, err
}

func (d *Driver) commit(dw *diskWrite) {
	var file checkpoint.File
	dw.committing, d.commitBegan = true, d.env.Now()
	d.commitTask = &job.Task{Work: func() (err error) {
		if err = dw.w.Finish(); err != nil {
			dw.draft.Discard()
			return err
		}
		file, err = dw.draft.Commit()
		return err
	}, Then: func(err error) {
		wanted := d.gen.diskWrite == dw
		switch d.commitBegan = (time.Time{}); {
		case wanted && err == nil:
			dw.file = file
		case wanted:
			d.diskFailed(fmt.Errorf("commit: %w", err))
		case err == nil:
			file.Close()
		}
		d.step()
	}}
}
