package cellexec

import (
	"bytes"
	"cmp"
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
	// diskBatch is about how many bytes a task writes, and how many wait meanwhile.
	diskBatch = 8 << 20
)

// diskWrite is a checkpoint on its way to disk; see format.go for its contents. The
// shards are written as they arrive, then the history, and then it is committed. Tasks
// do the writing, so a slow disk holds up only the shards. There is one write at a time.
type diskWrite struct {
	of    *snapshot
	draft checkpoint.Draft
	w     *checkpoint.Writer
	// A write in the background has uploads; see driver_upload.go. Any other is part of an operation.
	uploads []*upload
	// Only the shards sent under this order belong to it. senders are in the middle of one.
	order         uint64
	senders       map[uint64]bool
	missingShards int
	// These say how much of the history has been read, and where its output ends.
	inputs                       uint64
	digests, outputs, outputsEnd spool.Position

	// batch waits for the next task. It is the last once complete is set.
	batch                 []diskRecord
	batchBytes, taskBytes int // of that, and of the one that a task writes
	complete              bool
	// While inTask is set, the draft belongs to a task. busy sums up all of them but the commit.
	inTask bool
	busy   time.Duration
	file   checkpoint.File // once it is committed
}

type diskRecord struct {
	kind       checkpoint.Kind
	head, body []byte
}

func (dw *diskWrite) add(kind checkpoint.Kind, head, body []byte) {
	dw.batch = append(dw.batch, diskRecord{kind, head, body})
	dw.batchBytes += len(head) + len(body) + job.MessageOverhead
}

func (dw *diskWrite) inBackground() bool { return dw != nil && len(dw.uploads) > 0 }

func (d *Driver) diskWorks() bool { return !d.committing && d.env.Passed(d.diskRetryAt) }

// saveToDisk begins an operation that writes the latest checkpoint out of the workers' memory.
func (d *Driver) saveToDisk() bool {
	g, s, cmds := d.gen, d.latest, orders{}
	if !d.diskWorks() || d.write != nil && d.write.of == s {
		return d.retryLater()
	}
	d.dropDiskWrite()
	for i, shard := range s.shards {
		from := checkpoint.Source(d.members, shard, i)
		cmds.of(from, orderCopy).addTransfer(g.space.Self(), shard)
		cmds[from].Vital, from.Involved = !g.running(), true
	}
	g.beginCopying(func(fault) { d.cleanUp() })
	d.command(cmds, func() {
		g.await(d.written, func() {
			d.adoptFile(s)
			d.cleanUp()
		})
	})
	d.beginDiskWrite(&diskWrite{of: s, order: d.lastOrder, missingShards: len(s.shards)}, d.cfg.Store)
	return true
}

func (d *Driver) beginDiskWrite(dw *diskWrite, store checkpoint.Store) {
	var err error
	if dw.draft, err = store(); err != nil {
		d.diskFailed(dw, err)
		return
	}
	d.write, dw.w, dw.senders = dw, checkpoint.NewWriter(dw.draft), map[uint64]bool{}
}

// written reports whether an operation's write is on disk. If so, its snapshot gets the file.
func (d *Driver) written() bool {
	dw := d.write
	if dw == nil || dw.file == nil {
		return false
	}
	dw.of.file, d.write = dw.file, nil
	return true
}

// diskFailed gives up the file. The job goes on, and so does a checkpoint that is
// also going to memory.
func (d *Driver) diskFailed(dw *diskWrite, err error) {
	if d.stage == stageRecording {
		d.cfg.Logger.Warn("cannot record that the job has finished, so --resume would do it again", "error", err)
	} else {
		d.cfg.Logger.Warn("cannot write a checkpoint to disk", "error", err, "next_try_in", diskRetry)
	}
	if c := d.gen.checkpoint; !dw.inBackground() && (c == nil || !c.Memory) {
		d.gen.noteFault(faultLost)
	}
	d.diskRetryAt = d.env.Now().Add(diskRetry)
	d.noteUnsaved(dw.of)
	d.dropDiskWrite()
}

// noteUnsaved counts a checkpoint that the user's folder has failed to get.
func (d *Driver) noteUnsaved(s *snapshot) {
	if d.cfg.Durable && !s.unsaved {
		s.unsaved = true
		d.unsaved++
	}
}

func (d *Driver) dropDiskWrite() {
	dw := d.write
	if dw == nil {
		return
	}
	d.write = nil
	d.stopUploads(dw)
	switch {
	case dw.file != nil:
		dw.file.Close()
	case !dw.inTask:
		dw.draft.Discard()
	}
}

// receiveShard takes a piece of a shard out of the space, unless the disk lags behind.
func (d *Driver) receiveShard() bool {
	dw := d.write
	if dw != nil && int64(dw.batchBytes+dw.taskBytes) >= 2*inPassing(diskBatch, d.cfg.Memory) {
		return false
	}
	msg, ok := d.gen.space.Recv(delivery.Match{Tags: shardTags})
	switch {
	case !ok || dw == nil || dw.missingShards == 0:
	case msg.Tag == tagShardBegin:
		var header shardHeader
		dw.senders[msg.From] = rpc.Unmarshal(msg.Data, &header) == nil && header.Order == dw.order
	case !dw.senders[msg.From]:
	case msg.Tag == tagShardCell:
		dw.add(recordCell, nil, msg.Data)
	case msg.Tag == tagShardMessage:
		dw.add(recordMessage, nil, msg.Data)
	default:
		dw.senders[msg.From], dw.outputsEnd = false, d.output.backlog.End()
		dw.missingShards--
		dw.noteUploaded(msg.From)
	}
	return ok
}

// advanceDiskWrite hands the next batch to a task, and reports whether it did anything.
func (d *Driver) advanceDiskWrite() bool {
	dw := d.write
	switch {
	case dw == nil || dw.complete:
		return false
	case dw.lostUpload():
		d.dropDiskWrite()
		return true
	case !d.diskBegan.IsZero():
		return false
	case dw.missingShards > 0:
		if len(dw.batch) == 0 {
			return false
		}
	default:
		if err := d.addHistory(dw); err != nil {
			d.diskFailed(dw, err)
			return true
		}
	}
	d.writeBatch(dw)
	return true
}

// addHistory fills the batch with input digests and output, which a new driver needs to
// bring Drive to the cut. After the last of them it adds the manifest.
func (d *Driver) addHistory(dw *diskWrite) (err error) {
	for limit := dw.digests + dw.outputs + diskBatch; dw.digests+dw.outputs < limit && err == nil && !dw.complete; {
		var head, body []byte
		switch {
		case d.keepsHistory() && dw.inputs < dw.of.input.inputs:
			head, _, dw.digests, err = d.input.digests.Read(dw.digests)
			dw.inputs++
			dw.add(recordInput, bytes.Clone(head), nil)
		case d.keepsHistory() && dw.outputs < dw.outputsEnd:
			head, body, dw.outputs, err = d.output.backlog.Read(dw.outputs)
			if o, _ := readOutputHead(head); o.count <= dw.of.output[o.from].count { // the driver wrote the head itself
				o.inputs = min(o.inputs, dw.of.input.inputs)
				dw.add(recordOutput, o.encode(), body)
			}
		default:
			dw.add(recordManifest, d.manifest(dw.of), nil)
			dw.complete, dw.of.resumable = true, d.keepsHistory()
		}
	}
	return err
}

// writeBatch has a task write the batch, and commit the file if that was the last.
func (d *Driver) writeBatch(dw *diskWrite) {
	var file checkpoint.File
	batch, commits := dw.batch, dw.complete
	dw.batch, dw.batchBytes, dw.taskBytes, dw.inTask = nil, 0, dw.batchBytes, true
	d.diskBegan, d.committing = d.env.Now(), commits
	d.diskTask = &job.Task{Work: func() (err error) {
		for _, r := range batch {
			err = cmp.Or(err, dw.w.Write(r.kind, r.head, r.body))
		}
		if err == nil && commits {
			if err = dw.w.Finish(); err == nil {
				file, err = dw.draft.Commit()
			}
		}
		return err
	}, Then: func(err error) {
		took := d.env.Now().Sub(d.diskBegan)
		d.diskBegan, d.committing, dw.inTask, dw.taskBytes, dw.file = time.Time{}, false, false, 0, file
		switch {
		case d.write != dw && file != nil:
			file.Close()
		case d.write != dw:
			dw.draft.Discard()
		case err != nil:
			d.diskFailed(dw, err)
		case !commits:
			dw.busy += took
		case dw.inBackground():
			d.completeUpload(dw)
		}
		d.step()
	}}
}
