package cellexec

// A program may run several jobs, and is resumed from its beginning. So that it need not
// do the finished ones again, each leaves a record: a checkpoint of its end, without
// cells. A driver that resumes such a record is replaying. It compares Drive's input and
// repeats the output as for any checkpoint, and then has nothing to restore.

import (
	"errors"
	"io"
	"maps"

	"github.com/phx-grid/phx/internal/job/checkpoint"
)

// beginRecord begins to write the record of a job that has succeeded, if one is wanted.
func (d *Driver) beginRecord() {
	if d.cfg.StoreFinished == nil || d.replaying {
		d.stage = stageFinished
		return
	}
	d.stage = stageRecording
	d.dropDiskWrite()
	end := &snapshot{elapsed: d.droveFor, input: cursor{inputs: d.input.count}, output: maps.Clone(d.output.seen), costs: d.placer.ByID()}
	d.beginDiskWrite(&diskWrite{of: end, outputsEnd: d.output.backlog.End()}, d.cfg.StoreFinished)
}

// recordFinished ends the job once its record is on disk, or has failed to get there. The
// job has its result either way.
func (d *Driver) recordFinished() bool {
	if d.stage != stageRecording || d.write != nil && d.write.file == nil {
		return false
	}
	d.dropDiskWrite() // which closes the file
	d.stage = stageFinished
	return true
}

// isFinished tells the record of a finished job from a checkpoint, which has at least one cell.
func isFinished(file checkpoint.File) (bool, error) {
	_, _, err := checkpoint.NewReader(file).Next(recordCell)
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}
