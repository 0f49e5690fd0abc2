package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

const (
	tagStart = iota
	tagPi
	strips = 100
)

var area = collective.SumOf[float64](tagPi)

// strip is a cell that needs no state.
type strip struct{}

func (strip) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagStart:
		x := (float64(msg.To) + 0.5) / strips
		area.Reduce(ctx, vnode.Range(0, strips), 0, 4/(1+x*x)/strips)
	case tagPi: // in cell 0
		ctx.Send(cell.Driver, tagPi, fmt.Appendf(nil, "%.4f", area.Value(msg)))
	}
	return nil
}

var pi = cell.App{Name: "pi", Plan: func([]byte) (cell.Plan, error) {
	plan := cell.Plan{Rows: 1, Cols: strips, New: func(vnode.ID) cell.Cell { return cell.Auto(&strip{}) }}
	return collective.Using(plan, area), nil
}}

// This job adds up the strips of an integral for π.
func Example() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "the example's secret"})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	_, err = node.Run(ctx, cell.Spec{App: pi, Drive: func(ctx context.Context, job cell.Job) error {
		if err := job.Multicast(ctx, vnode.Range(0, strips), tagStart, nil); err != nil {
			return err
		}
		msg, err := job.Recv(ctx)
		fmt.Println(string(msg.Data))
		return err
	}})
	if err != nil {
		fmt.Println(err)
	}
	// Output: 3.1416
}

// speller is a cell that has one letter of a word.
type speller struct{}

func (speller) Handle(ctx cell.Context, msg cell.Message) error {
	const tagWord = tagStart + 1
	switch msg.Tag {
	case tagStart:
		collective.Gather(ctx, vnode.Range(0, 3), 0, tagWord, []byte{"phx"[msg.To]})
	case tagWord: // in cell 0
		ctx.Send(cell.Driver, tagWord, fmt.Appendf(nil, "%q", collective.Parts(msg.Data)))
	}
	return nil
}

// The root gets the parts in the order of the cells' IDs, whichever came first.
func ExampleGather() {
	spell := cell.App{Name: "spell", Plan: func([]byte) (cell.Plan, error) {
		return collective.Using(cell.Plan{Rows: 1, Cols: 3, New: func(vnode.ID) cell.Cell { return cell.Auto(&speller{}) }}), nil
	}}
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "the example's secret"})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	_, err = node.Run(ctx, cell.Spec{App: spell, Drive: func(ctx context.Context, job cell.Job) error {
		if err := job.Multicast(ctx, vnode.Range(0, 3), tagStart, nil); err != nil {
			return err
		}
		msg, err := job.Recv(ctx)
		fmt.Println(string(msg.Data))
		return err
	}})
	if err != nil {
		fmt.Println(err)
	}
	// Output: ["p" "h" "x"]
}
