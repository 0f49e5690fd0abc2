//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// cells runs a stream between two cells, and moves both at once, several times.
// The processes' first nodes are the network, and must stay. So the cells live
// on second nodes, which rank 0 has the processes start and stop.
func (p *program) cells() {
	var host sync.WaitGroup
	defer host.Wait()
	host.Go(p.hostWorkers)
	if p.rank != 0 {
		return
	}
	crews := [][]int{{0, 3}, {1, 2}}
	const changes = 4
	drive := func(ctx context.Context, job cell.Job) error {
		ask := func(tag int) []uint64 {
			check(job.Send(ctx, producer, tag, nil))
			return decodeNumbers(must(job.Recv(ctx)).Data)
		}
		check(job.Send(ctx, producer, tagBegin, nil))
		for change := range changes {
			before := ask(tagReport)
			p.order(hire, crews[(change+1)%2]...)
			p.order(dismiss, crews[change%2]...)
			after := ask(tagReport)
			demand(before[0] > 0 && after[0] > before[0] && after[1] != before[1] && after[2] != before[2],
				"the count and the cells' process IDs were %v, and are %v: both were to move in mid-stream", before, after)
		}
		ask(tagEnd)
		return job.Quiet(ctx)
	}
	p.order(hire, crews[0]...)
	must(p.node.Run(p.ctx, cell.Spec{App: streamApp, Drive: drive, Options: cell.Options{MinNodes: 2}}))
	p.order(dismiss, crews[changes%2]...)
	p.order(quit, 0, 1, 2, 3)
}

// The orders for hostWorkers.
const (
	hire byte = iota
	dismiss
	quit
)

// order has the ranks do something at the same time, and waits until they have.
func (p *program) order(what byte, ranks ...int) {
	for _, rank := range ranks {
		check(p.space.Send(p.ctx, p.peers[rank], tagOther, []byte{what}))
	}
	for range ranks {
		p.awaitCue()
	}
}

func (p *program) hostWorkers() {
	var worker *phoenix.Node
	for order := hire; order != quit; p.cue(0) {
		switch order = must(p.space.Recv(p.ctx, tagOther)).Data[0]; order {
		case hire:
			cfg := p.config
			cfg.Name, cfg.Seeds = "worker of "+cfg.Name, []string{p.node.Addr()}
			cfg.Workers, cfg.Apps = 1, []cell.App{streamApp}
			worker = must(phoenix.Start(p.ctx, cfg))
		case dismiss:
			check(worker.Leave(p.ctx))
		}
	}
}

// streamApp has a producer that keeps a window of numbers on their way to a
// consumer, which checks them.
var streamApp = cell.App{Name: "stream", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{Rows: 1, Cols: 2, New: func(vnode.ID) cell.Cell { return new(streamCell) }}, nil
}}

const producer, consumer vnode.ID = 0, 1

const streamBatch, batchesAhead = 25, 8

// The tags of streamApp.
const (
	tagBegin  = iota // from the driver
	tagNumber        // to the consumer
	tagMore          // from the consumer, after each batch
	tagReport        // from the driver through both cells, behind the numbers, and back
	tagEnd           // the same, and no more numbers follow
)

type streamCell struct {
	next  uint64
	ended bool
}

func (c *streamCell) Handle(ctx cell.Context, msg cell.Message) error {
	pid := uint64(os.Getpid())
	if msg.To == producer {
		switch msg.Tag {
		case tagBegin:
			c.produce(ctx, streamBatch*batchesAhead)
		case tagMore:
			c.produce(ctx, streamBatch)
		default:
			c.ended = msg.Tag == tagEnd
			ctx.Send(consumer, msg.Tag, encodeNumbers(c.next, pid))
		}
		return nil
	}
	numbers := decodeNumbers(msg.Data)
	if numbers[0] != c.next {
		return fmt.Errorf("got number %d under tag %d, want %d", numbers[0], msg.Tag, c.next)
	}
	if msg.Tag != tagNumber {
		ctx.Send(cell.Driver, msg.Tag, encodeNumbers(append(numbers, pid)...))
	} else if c.next++; c.next%streamBatch == 0 {
		ctx.Send(producer, tagMore, nil)
	}
	return nil
}

func (c *streamCell) produce(ctx cell.Context, count uint64) {
	for end := c.next + count; c.next < end && !c.ended; c.next++ {
		ctx.Send(consumer, tagNumber, encodeNumbers(c.next))
	}
}

// The stream ends after the last move, so the count is all that travels.

func (c *streamCell) AppendBinary(b []byte) ([]byte, error) {
	return append(b, encodeNumbers(c.next)...), nil
}

func (c *streamCell) UnmarshalBinary(data []byte) error {
	c.next = decodeNumbers(data)[0]
	return nil
}
