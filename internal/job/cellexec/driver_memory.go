package cellexec

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// driverOverhead is what the driver has for each cell: in the placer, in the records of
	// two checkpoints, and for its input. planningOverhead is what it has while it first
	// places them, before any exists.
	driverOverhead, planningOverhead = 144, 256
	// indexOverhead is what a worker has for each cell of the job, wherever that is: a place
	// in the scheduler, and among the targets of a multicast.
	indexOverhead = 32
	// encodings is how many encodings of a cell a worker has while it saves or moves them, and
	// so has the driver while it writes them: one on its way, and the one before.
	encodings = 2
	// Up to fewEncodingBytes of them are like any other messages on their way.
	fewEncodingBytes = 8 << 20
)

// checkOwnMemory refuses a job that is too large even to drive.
func (d *Driver) checkOwnMemory(l *layout) error {
	if bytes := planningOverhead * int64(l.cells.Len()); bytes > d.cfg.Memory {
		return fmt.Errorf("%w: the job needs %s on its driver for %d cells, and that has %s; raise its --memory",
			cell.ErrMemory, size(bytes), l.cells.Len(), size(d.cfg.Memory))
	}
	return nil
}

// overhead returns the memory that a member needs beside its cells.
func (d *Driver) overhead(m *job.Member) int64 {
	return d.layout.Overhead + d.layout.inputCredit + d.beside(m)
}

// beside returns the part of a member's overhead that messages must leave free.
func (d *Driver) beside(m *job.Member) int64 {
	l := d.layout
	perCell, encoded := int64(indexOverhead), encodings*min(l.largest, delivery.MaxMessage)
	uncounted := m.Memory/passingDivisor + l.inputCredit // which input seldom fills during a checkpoint
	if m.ID == d.cfg.Node {
		perCell += driverOverhead
		if d.cfg.Spec.CheckpointEvery != cell.Never { // the whole way to the disk is then on this node
			encoded, uncounted = 2*encoded+min(l.bytes/16, 2*diskBatch), m.Memory/passingDivisor
		}
	}
	return l.Scratch + perCell*int64(l.cells.Len()) + max(encoded-max(uncounted, fewEncodingBytes), 0)
}

func (d *Driver) orderToReserve(m *job.Member, bytes int64) *order {
	return &order{Kind: orderReserve, Bytes: bytes, Beside: min(d.beside(m), bytes)}
}

// tooLarge is the refusal of a job that the members could not hold even if it were alone.
func (d *Driver) tooLarge(members []*job.Member) error {
	_, bytes := d.placer.Bytes()
	var beside, memory int64
	for _, m := range members {
		beside, memory = min(beside+d.overhead(m), placement.MaxBytes), min(memory+m.Memory, placement.MaxBytes)
	}
	largest := slices.MaxFunc(d.placer.Cells, func(a, b placement.Cell) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes
	return fmt.Errorf("%w: the job needs %s (%s in cells of up to %s, and %s beside them), and the %d node(s) with workers have %s; add nodes or raise --memory",
		cell.ErrMemory, size(bytes+beside), size(bytes), size(largest), size(beside), len(members), size(memory))
}
