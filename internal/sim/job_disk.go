package sim

import (
	"errors"
	"math"

	"github.com/phx-grid/phx/internal/job/checkpoint"
)

// disk is a driver's store of checkpoints. In some runs it fails now and then.
type disk struct {
	checkpoint.Memory
	load *jobLoad
}

// file shows when a driver reads back what it has written.
type file struct {
	checkpoint.File
	load *jobLoad
}

func (j *jobLoad) budget() int64 {
	if j.durable {
		return math.MaxInt64
	}
	return j.diskBudget
}

func (d *disk) fault() error {
	if j := d.load; j.badDisk && !j.healed && j.oneIn(8) {
		j.reach("disk failed")
		return errors.New("the disk is full")
	}
	return nil
}

func (d *disk) Create() (checkpoint.Draft, error) {
	if err := d.fault(); err != nil {
		return checkpoint.Draft{}, err
	}
	draft, err := d.Memory.Create()
	commit := draft.Commit
	draft.Commit = func() (checkpoint.File, error) {
		if err := d.fault(); err != nil {
			return nil, err
		}
		inner, err := commit()
		return file{inner, d.load}, err
	}
	return draft, err
}

func (f file) ReadAt(p []byte, offset int64) (int, error) {
	f.load.reach("recovery from disk")
	return f.File.ReadAt(p, offset)
}
