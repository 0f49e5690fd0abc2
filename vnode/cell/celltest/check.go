package celltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/internal/wrap"
	"github.com/phx-grid/phx/vnode/internal/state"
)

// instrument returns the app with handlers that are counted and checked, and take
// simulated time.
func (p *handlerClock) instrument(app cell.App) cell.App {
	if run := app.Task; run != nil {
		app.Task = func(ctx context.Context, input []byte) ([]byte, error) {
			time.Sleep(p.count())
			return run(ctx, input)
		}
	}
	if app.Plan == nil {
		return app
	}
	return cell.App{Name: app.Name, Plan: func(params []byte) (cell.Plan, error) {
		plan, err := app.Plan(params)
		if inner, create := plan, plan.New; create != nil {
			inner.New = func(id vnode.ID) cell.Cell {
				c := create(id)
				if rank, ok := c.(interface{ Audit() }); ok { // it checks itself, by a replay
					rank.Audit()
				}
				return c
			}
			plan.New = func(id vnode.ID) cell.Cell {
				c := &checkedCell{Cell: wrap.New(inner, id), clock: p, create: func() wrap.Cell { return wrap.New(inner, id) }}
				if prioritizer, ok := c.Cell.Cell.(cell.Prioritizer); ok {
					return struct {
						*checkedCell
						cell.Prioritizer
					}{c, prioritizer}
				}
				return c
			}
		}
		return plan, err
	}}
}

// A cell's encoding is checked at each move and checkpoint, and after its first
// handlers. Later checks come at growing distances, and more rarely if the cell is
// large, so that they take little of a test's time.
const (
	handlersPerSkip = 8
	bytesPerSkip    = 64 << 10
)

type checkedCell struct {
	wrap.Cell
	clock         *handlerClock
	create        func() wrap.Cell
	handled, skip int
}

func (c *checkedCell) Handle(ctx cell.Context, msg cell.Message) error {
	time.Sleep(c.clock.count())
	sent := bytes.Clone(msg.Data)
	if err := c.Cell.Handle(ctx, msg); err != nil {
		return err
	}
	if !bytes.Equal(sent, msg.Data) {
		return fmt.Errorf("the data of a message with tag %d changed while it was handled: other cells may share it, so change only a copy", msg.Tag)
	}
	if c.handled++; c.skip > 0 {
		c.skip--
		return nil
	}
	data, err := c.AppendBinary(nil)
	c.skip = c.handled/handlersPerSkip + len(data)/bytesPerSkip
	return err
}

// AppendBinary fails unless a new cell that decodes the bytes equals this one.
func (c *checkedCell) AppendBinary(b []byte) (_ []byte, err error) {
	start := len(b)
	if b, err = c.Cell.AppendBinary(b); err != nil || len(b) < start {
		return b, err
	}
	decoded := c.create()
	defer func() { err = errors.Join(err, decoded.Close()) }()
	err = decoded.UnmarshalBinary(b[start:len(b):len(b)])
	if _, audits := decoded.Cell.(interface{ Audit() }); audits {
		return b, err
	} else if err != nil {
		return nil, fmt.Errorf("UnmarshalBinary refuses what AppendBinary wrote: %w", err)
	}
	if diff := state.Diff[cell.Cell](c.Cell.Cell, decoded.Cell); diff != "" {
		return nil, fmt.Errorf("the cell's encoding loses state: %s. Encode the field, use cell.Auto, or give it the tag `cell:\"scratch\"` if the cell can do without its value", diff)
	}
	return b, nil
}
