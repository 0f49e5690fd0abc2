package main

import (
	"os"
	"strconv"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Added to the program of `phx new`, this file does for it what cmd/phx/brake.go does for LU.

func init() {
	app.Plan = func(params []byte) (cell.Plan, error) {
		p, err := plan(params)
		newSpan := p.New
		p.New = func(id vnode.ID) cell.Cell { return brakedSpan{newSpan(id)} }
		return p, err
	}
}

type brakedSpan struct{ cell.Cell }

func (s brakedSpan) Cost() cell.Cost { return s.Cell.(cell.Coster).Cost() }

func (s brakedSpan) Handle(ctx cell.Context, msg cell.Message) error {
	text, _ := os.ReadFile(os.Getenv("PHX_TEST_BRAKE"))
	if rate, _ := strconv.Atoi(string(text)); rate > 0 {
		time.Sleep(batch * time.Second / time.Duration(rate))
	}
	return s.Cell.Handle(ctx, msg)
}
