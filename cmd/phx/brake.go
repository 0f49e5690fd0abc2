//go:build e2e

package main

import (
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/phx-grid/phx/apps/heat"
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
	for _, app := range []*cell.App{&lu.App, &heat.App} {
		plan := app.Plan
		app.Plan = func(params []byte) (cell.Plan, error) {
			p, err := plan(params)
			newCell := p.New
			// Heat's cells have every optional method too, as all do that use collectives.
			p.New = func(id vnode.ID) cell.Cell { return brakedCell{newCell(id).(luCell), brake} }
			return p, err
		}
		apps[slices.IndexFunc(apps, func(a cell.App) bool { return a.Name == app.Name })] = *app
	}
}

// brakedCell holds its worker to the work a second in a file, while that exists.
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
