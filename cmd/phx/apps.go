package main

import (
	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/vnode/cell"
)

// apps are those that every node of the command works on.
var apps = []cell.App{lu.App, qsort.App, heat.App}
