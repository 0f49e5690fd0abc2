package cell_test

import (
	"context"
	"fmt"
	"log"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	tagWord = iota
	tagReport
)

// bucket counts the words of one length.
type bucket struct{ words int }

func (b *bucket) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagWord:
		b.words++
	case tagReport:
		ctx.Send(cell.Driver, tagReport, fmt.Appendf(nil, "%d of length %d", b.words, msg.To+1))
	}
	return nil
}

const buckets = 3

var lengths = cell.App{
	Name: "lengths",
	Plan: func([]byte) (cell.Plan, error) {
		return cell.Plan{Rows: 1, Cols: buckets, New: func(vnode.ID) cell.Cell { return cell.Auto(&bucket{}) }}, nil
	},
}

func drive(ctx context.Context, job cell.Job) error {
	for _, word := range []string{"to", "be", "or", "not", "to", "be", "a", "bee"} {
		if err := job.Send(ctx, vnode.ID(len(word)-1), tagWord, []byte(word)); err != nil {
			return err
		}
	}
	// A cell gets the driver's messages in order, so its words come before this.
	for id := range vnode.ID(buckets) {
		if err := job.Send(ctx, id, tagReport, nil); err != nil {
			return err
		}
		msg, err := job.Recv(ctx)
		if err != nil {
			return err
		}
		fmt.Println(string(msg.Data))
	}
	return nil
}

// This job counts words by their length. Nodes that have the app could join and
// leave while it runs.
func Example() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "the example's secret", Apps: []cell.App{lengths}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	if _, err := node.Run(ctx, cell.Spec{App: lengths, Drive: drive}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 1 of length 1
	// 5 of length 2
	// 2 of length 3
}

// searcher looks for something that it may never find.
type searcher struct{ tried uint64 }

func (s *searcher) Handle(ctx cell.Context, _ cell.Message) error {
	searching <- true
	for ctx.Err() == nil {
		s.tried++
	}
	fmt.Println("the handler gives up")
	return ctx.Err()
}

var searching = make(chan bool, 1)

// A long handler looks at its context, and so frees its worker when the job ends.
func ExampleContext() {
	search := cell.App{Name: "search", Plan: func([]byte) (cell.Plan, error) {
		return cell.Plan{Rows: 1, Cols: 1, New: func(vnode.ID) cell.Cell { return cell.Auto(&searcher{}) }}, nil
	}}
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "the example's secret"})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close() // which waits for the handler

	_, err = node.Run(ctx, cell.Spec{App: search, Drive: func(ctx context.Context, job cell.Job) error {
		if err := job.Send(ctx, 0, 0, nil); err != nil {
			return err
		}
		<-searching
		return nil
	}})
	if err != nil {
		fmt.Println(err)
	}
	// Output: the handler gives up
}
