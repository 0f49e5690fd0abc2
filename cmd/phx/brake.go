//go:build e2e

package main

import (
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/internal/admin/demo"
	"github.com/phx-grid/phx/internal/sim/handlerlog"
	"github.com/phx-grid/phx/vnode/cell"
)

// This file is the one difference of the binary that package e2e builds. Its tests
// disturb jobs in mid-run, and a brake keeps a job running at no cost in CPU time.

func init() {
	brake := os.Getenv("PHX_TEST_BRAKE")
	if brake == "" {
		return
	}
	for _, app := range []*cell.App{&lu.App, &heat.App, &qsort.App} {
		*app = demo.Slowed(*app, func(began time.Time, work float64) time.Duration {
			text, _ := os.ReadFile(brake) // the work a second, while the file exists
			switch rate, _ := strconv.ParseFloat(string(text), 64); {
			case rate <= 0:
				return 0
			case app == &qsort.App: // it has few handlers, and some do most of the work
				return 300 * time.Millisecond
			default:
				return time.Duration(work/rate*float64(time.Second)) - time.Since(began)
			}
		})
		*app = handlerlog.Recorded(*app)
		apps[slices.IndexFunc(apps, func(a cell.App) bool { return a.Name == app.Name })] = *app
	}
}
