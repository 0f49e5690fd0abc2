package qsort

import (
	"context"
	"crypto/sha256"
	"hash"
	"io"
	"sync"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// blocksAhead bounds the blocks that have been asked for and not yet written.
const blocksAhead = 16

// drainer reads the cells out in order, while the later ones are being sorted. It
// asks for blocks in that order too, as a job that is to be resumed must.
type drainer struct {
	job   cell.Job
	cells []draining
	// next is the first cell with blocks yet to ask for.
	next int
	// asked has the cell of each block that is asked for and not yet written.
	asked []vnode.ID
	total summary
	hash  hash.Hash
}

type draining struct {
	sorted  bool
	unasked int64 // blocks
	arrived [][]byte
}

// drain writes the header and the sorted lines, and returns their counts and SHA-256.
func drain(ctx context.Context, job cell.Job, l layout, header []byte, out io.Writer) (total summary, digest []byte, err error) {
	d := &drainer{job: job, cells: make([]draining, l.cells()), hash: sha256.New()}
	if len(header) > 0 {
		_, err = io.MultiWriter(out, d.hash).Write(header)
	}
	for err == nil && (d.next < len(d.cells) || len(d.asked) > 0) {
		switch {
		case d.next < len(d.cells) && d.cells[d.next].sorted && len(d.asked) < blocksAhead:
			err = d.ask(ctx)
		case len(d.asked) > 0 && len(d.cells[d.asked[0]].arrived) > 0:
			err = d.write(out)
		default:
			err = d.receive(ctx)
		}
	}
	return d.total, d.hash.Sum(nil), err
}

func (d *drainer) ask(ctx context.Context) error {
	c, id := &d.cells[d.next], vnode.ID(d.next)
	if c.unasked == 0 {
		d.next++
		return nil
	}
	c.unasked--
	d.asked = append(d.asked, id)
	return d.job.Send(ctx, id, tagBlock, nil)
}

func (d *drainer) write(out io.Writer) error {
	c := &d.cells[d.asked[0]]
	var hashing sync.WaitGroup // which takes as long as writing
	hashing.Go(func() { d.hash.Write(c.arrived[0]) })
	_, err := out.Write(c.arrived[0])
	hashing.Wait()
	c.arrived[0] = nil
	c.arrived, d.asked = c.arrived[1:], d.asked[1:]
	return err
}

func (d *drainer) receive(ctx context.Context) error {
	msg, err := d.job.Recv(ctx)
	if err != nil {
		return err
	}
	switch c := &d.cells[msg.From]; msg.Tag {
	case tagBlock:
		c.arrived = append(c.arrived, msg.Data)
		return nil
	case tagSort:
		s, err := decode[summary](msg.Data)
		c.sorted, c.unasked = true, ceilDiv(s.Bytes, blockBytes)
		d.total.Count, d.total.Duplicates = d.total.Count+s.Count, d.total.Duplicates+s.Duplicates
		return err
	}
	return unexpected(msg)
}
