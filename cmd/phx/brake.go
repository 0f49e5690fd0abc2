//go:build e2e

package main

import (
	"os"
	"strconv"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// This file is the one difference of the binary that package e2e builds. Its tests
// disturb jobs in mid-run, and a brake keeps a job running at no cost in CPU time.

func init() {
	brake := os.Getenv("PHX_TEST_BRAKE")
	if brake == "" {
		return
	}
	plan := lu.App.Plan
	lu.App.Plan = func(params []byte) (cell.Plan, error) {
		p, err := plan(params)
		newCell := p.New
		p.New = func(id vnode.ID) cell.Cell { return brakedCell{newCell(id).(luCell), brake} }
		return p, err
	}
	apps[0] = lu.App
}

// brakedCell holds its worker to the FLOP a second in a file, while that exists.
type brakedCell struct {
	luCell
	brake string
}

func (c brakedCell) Handle(ctx cell.Context, msg cell.Message) error {
	began, before := time.Now(), c.Cost().Work
	err := c.luCell.Handle(ctx, msg)
	text, _ := os.ReadFile(c.brake)
	if rate, _ := strconv.ParseFloat(string(text), 64); rate > 0 {
		time.Sleep(time.Duration((before-c.Cost().Work)/rate*float64(time.Second)) - time.Since(began))
	}
	return err
}
