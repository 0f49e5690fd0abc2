package qsort_test

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

func ExampleLines() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example's token", Apps: []cell.App{qsort.App}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	in := strings.NewReader("10 pears\n9 plums\n-1.5 figs\n9.0 limes")
	if _, err := qsort.Lines(ctx, node, os.Stdout, in, qsort.Order{Numeric: true, Unique: true}, cell.Options{}); err != nil {
		log.Print(err)
	}
	// Output:
	// -1.5 figs
	// 9 plums
	// 10 pears
}
