// Package handlerlog records when handlers run, in one file for all processes of a host.
// It is for the binaries that the tests of package e2e build.
package handlerlog

import (
	"fmt"
	"os"
	"strings"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Env names the file. Without it, nothing is recorded.
const Env = "PHX_TEST_HANDLER_LOG"

// Begin records the start of a job's handler, and returns the function that records its end.
func Begin(job string) (end func()) {
	file, err := os.OpenFile(os.Getenv(Env), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return func() {}
	}
	fmt.Fprintln(file, "+"+job)
	return func() {
		fmt.Fprintln(file, "-"+job)
		file.Close()
	}
}

// Recorded returns an app whose handlers are recorded under its name. Its cells must have all the optional methods.
func Recorded(app cell.App) cell.App {
	plan := app.Plan
	app.Plan = func(params []byte) (cell.Plan, error) {
		p, err := plan(params)
		newCell := p.New
		p.New = func(id vnode.ID) cell.Cell { return recordedCell{newCell(id).(fullCell), app.Name} }
		return p, err
	}
	return app
}

type fullCell interface {
	cell.Cell
	cell.Coster
	cell.Prioritizer
	Close() error
}

type recordedCell struct {
	fullCell
	job string
}

func (c recordedCell) Handle(ctx cell.Context, msg cell.Message) error {
	defer Begin(c.job)()
	return c.fullCell.Handle(ctx, msg)
}

// Summary is what a file says.
type Summary struct {
	// MostAtOnce is the most handlers that were running at any time.
	MostAtOnce int
	// Turns counts, by job, how often its handler followed another job's.
	Turns map[string]int
}

// Read sums a file up. One that does not exist yet is empty.
func Read(path string) Summary {
	text, _ := os.ReadFile(path)
	s, running, last := Summary{Turns: map[string]int{}}, 0, ""
	for line := range strings.Lines(string(text)) {
		if job := strings.TrimSpace(line[1:]); line[0] == '-' {
			running--
		} else if running++; job != last {
			s.Turns[job], last = s.Turns[job]+1, job
		}
		s.MostAtOnce = max(s.MostAtOnce, running)
	}
	return s
}
