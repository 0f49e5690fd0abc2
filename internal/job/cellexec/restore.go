package cellexec

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// restore gives the nodes their cells: from the shares that they hold, or else
// from the latest checkpoint's file, or else in their first state. The messages
// that crossed the cut follow once every cell is there to take them.
func (d *Driver) restore(placed []int, fromShares bool) {
	g, s := d.gen, d.latest
	kind := orderRestore
	if !fromShares && s.file == nil {
		kind = orderCreate
	}
	orders := map[*node]order{}
	for i, index := range placed {
		n := d.nodes[index]
		orders[n] = order{Kind: kind, Cells: append(orders[n].Cells, vnode.ID(d.curve[i]))}
		d.locate(i, n)
	}
	switch {
	case kind == orderCreate:
		d.command(orders, d.run)
	case !d.whole(s) && fromShares: // a holder has gone since the plan
		d.newGeneration()
		d.gen.cause, d.gen.waiting = g.cause, g.waiting
	case fromShares:
		posts := d.dealShares(orders)
		d.command(orders, func() { d.command(posts, d.run) })
	default:
		d.command(orders, nil)
		loaded := g.until
		d.readBack(recordCell, d.sendCell, func() {
			g.await(loaded, func() { d.readBack(recordMail, d.sendMail, d.run) })
		})
	}
}

func (d *Driver) run() {
	g := d.gen
	g.running, g.undo, g.cause, g.waiting, g.unchecked = true, nil, "", "", true
	if d.started = true; d.stopwatch.since.IsZero() {
		d.stopwatch.since = d.env.Now()
	}
	d.handledAtCut = 0
	d.restartInterval()
}

// dealShares adds to the orders who sends each cell to its node, which is that
// node itself if it can be. It returns the orders to send the messages.
func (d *Driver) dealShares(orders map[*node]order) (posts map[*node]order) {
	posts = map[*node]order{}
	for i, part := range d.latest.parts {
		holders := d.holders(part.id)
		spare := holders[i%len(holders)]
		posts[spare] = order{Kind: orderPost, Shares: append(posts[spare].Shares, part.id)}
		spare.involved = true
		for _, id := range part.cells {
			taker, giver := d.nodes[d.cells[d.position[id]].Node], spare
			if slices.Contains(holders, taker) {
				giver = taker
			}
			o := orders[giver]
			o.Kind, o.Gifts = orderRestore, addGift(o.Gifts, taker.self, part.id, id)
			orders[giver] = o
		}
	}
	return posts
}

func addGift(gifts []gift, to uint64, from shareID, id vnode.ID) []gift {
	i := slices.IndexFunc(gifts, func(g gift) bool { return g.To == to && g.Share == from })
	if i < 0 {
		i, gifts = len(gifts), append(gifts, gift{To: to, Share: from})
	}
	gifts[i].Cells = append(gifts[i].Cells, id)
	return gifts
}

// readBack sends the records of one kind from the latest checkpoint's file, as
// fast as the workers take them.
func (d *Driver) readBack(kind checkpoint.Kind, send func([]byte) error, then func()) {
	g, file := d.gen, d.latest.file
	records := checkpoint.NewReader(file)
	g.await(func() bool {
		for g.outbox.flush(g.proc); g.outbox.empty(); g.outbox.flush(g.proc) {
			_, data, err := records.Next(kind)
			if errors.Is(err, io.EOF) {
				return true
			}
			if err == nil {
				err = send(data)
			}
			if err != nil {
				d.fail(fmt.Errorf("read the checkpoint %s back: %w", file.Name(), err))
				break
			}
		}
		return false
	}, then)
}

func (d *Driver) sendCell(record []byte) error {
	in := wire.NewReader(record)
	id := readCellID(d.layout, in)
	if in.Err() == nil {
		d.gen.outbox.addFor(d.nodes[d.cells[d.position[id]].Node].self, tagCell, record)
	}
	return in.Err()
}

func (d *Driver) sendMail(data []byte) error {
	e, err := readEnvelope(d.layout, data, 0)
	if err == nil {
		d.gen.sendToCells(e)
	}
	return err
}

func (g *generation) sendToCells(e envelope) {
	g.tally.Sent += int64(len(e.targets))
	g.unhandled += e.credit()
	g.outbox.addEnvelope(tagData, e)
}
