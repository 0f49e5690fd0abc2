package main

import (
	"os"
	"slices"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Added to cmd/phx, this file puts the brake of its brake.go on the cells of heat too.

func init() {
	brake := os.Getenv("PHX_TEST_BRAKE")
	if brake == "" {
		return
	}
	i := slices.IndexFunc(apps, func(app cell.App) bool { return app.Name == heat.App.Name })
	apps[i].Plan = func(params []byte) (cell.Plan, error) {
		p, err := heat.App.Plan(params)
		newCell := p.New
		// The cells of a plan with collectives have every optional method, as those of LU do.
		p.New = func(id vnode.ID) cell.Cell { return brakedCell{newCell(id).(luCell), brake} }
		return p, err
	}
}
