package qsort_test

import (
	"context"
	"fmt"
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

func ExampleKeys() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example's token", Apps: []cell.App{qsort.App}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	result, err := qsort.Keys(ctx, node, 100_000, 1, cell.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.N, result.Passed)
	// Output: 100000 true
}
