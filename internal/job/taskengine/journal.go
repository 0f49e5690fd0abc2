package taskengine

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// A journal has a record for each result, whose head is the CBOR of a [taskexec.Result]. An
// attachment that is not in there follows in the bodies of records without a head.

const (
	// appendPause lets results gather between two appends, each of which waits for the disk.
	appendPause = 20 * time.Millisecond
	// maxReplayed bounds the results of a journal that wait for the caller.
	maxReplayed = 256
)

// keepSaving passes results through the journal.
func (d *driver) keepSaving() {
	var batch []taskexec.Result
	for d.mu.Await(d.ctx, func() bool { batch = d.unsaved; return len(batch) > 0 }) == nil && d.ctx.Err() == nil {
		name, err := appendResults(d.journal, batch)
		if err == nil && d.spec.Detached != nil {
			err = d.spec.Detached.Copied(d.ctx, name)
		}
		if err != nil {
			d.fail(err)
			return
		}
		d.do(func() { d.state.Saved(batch) })
		d.mu.Update(func() { // also after the job's end, or saveRest would add the batch again
			d.unsaved, d.ready = slices.Clone(d.unsaved[len(batch):]), append(d.ready, batch...)
		})
		_ = cond.Sleep(d.ctx, appendPause) // the loop looks at ctx
	}
}

// saveRest adds the results that were waiting for an append when the job ended, so that a resume does not
// run their tasks again. Those of a detached job are still on their workers, for the next driver.
func (d *driver) saveRest() {
	if len(d.unsaved) == 0 || d.spec.Detached != nil {
		return
	}
	if _, err := appendResults(d.journal, d.unsaved); err != nil {
		d.engine.cfg.Logger.Warn("the last results are not saved, so a resume runs their tasks again", "job", d.spec.ID, "error", err)
	}
}

func appendResults(j *checkpoint.Journal, results []taskexec.Result) (name string, err error) {
	const recordBytes = 48
	var size int64
	for _, r := range results {
		size += recordBytes + r.Size()
	}
	return j.Append(size, func(add func(head, body []byte) error) error {
		for _, r := range results {
			err := add(rpc.Marshal(r), nil)
			if err == nil && r.Attachment.File != nil {
				toRecords := files.IOFunc(func(p []byte) (int, error) { return len(p), add(nil, p) })
				_, err = io.CopyBuffer(toRecords, r.Attachment.Reader(), make([]byte, chunkBytes))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// ReadResults calls visit with the results of a journal, in the order in which they were saved.
// visit owns their attachments.
func ReadResults(j *checkpoint.Journal, visit func(taskexec.Result) error) error {
	var r taskexec.Result
	var file *tempfile.Spool // set while r lacks a part of its attachment
	err := j.Read(func(head, body []byte) error {
		if (len(head) == 0) != (file != nil) {
			return checkpoint.ErrDamaged
		} else if file == nil {
			if r = (taskexec.Result{}); rpc.Unmarshal(head, &r) != nil || r.Seq < 0 {
				return checkpoint.ErrDamaged
			} else if !r.Attachment.Missing() {
				return visit(r)
			}
			file = &tempfile.Spool{}
		}
		if _, err := file.Write(body); err != nil || file.Size() != r.Attachment.Size {
			return err
		}
		r.Attachment, file = taskexec.Attach(file), nil
		return visit(r)
	})
	if file != nil {
		file.Close()
		return cmp.Or(err, checkpoint.ErrDamaged)
	}
	return err
}

// replay gives the caller the results of earlier runs, as far as their inputs are the same.
// Tasks start about in order, so few inputs wait for their results at any time.
func (d *driver) replay(next func() ([]byte, error, bool)) (err error) {
	inputs, read := map[int64][]byte{}, int64(0)
	check := func(r taskexec.Result) error {
		for ; read <= r.Seq; read++ {
			input, err, more := next()
			if err != nil {
				return err
			} else if !more {
				return fmt.Errorf("%w: the job has %d tasks, and had more before", cell.ErrResume, read)
			}
			inputs[read] = input
		}
		if input, ok := inputs[r.Seq]; !ok || crc32.ChecksumIEEE(input) != r.InputSum {
			return fmt.Errorf("%w: the input of task %d is not what it was before", cell.ErrResume, r.Seq+1)
		}
		delete(inputs, r.Seq)
		_ = d.mu.Await(d.ctx, func() bool { return len(d.ready) < maxReplayed }) // the cause is the error
		return context.Cause(d.ctx)
	}
	if d.journal != nil {
		err = ReadResults(d.journal, func(r taskexec.Result) error {
			if err := check(r); err != nil {
				r.Attachment.Close()
				return err
			}
			d.mu.Update(func() {
				d.state.Replay(r)
				d.ready = append(d.ready, r)
			})
			return nil
		})
	}
	if err != nil {
		return err
	}
	var unfinished []taskexec.Task
	for _, seq := range slices.Sorted(maps.Keys(inputs)) {
		unfinished = append(unfinished, taskexec.Task{Seq: seq, Input: inputs[seq]})
	}
	d.mu.Update(func() {
		d.state.Resume(unfinished)
		d.replayed = true
	})
	return nil
}
