package task_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/task"
)

func Example() {
	length := task.New("length", func(_ context.Context, word string) (int, error) { return len(word), nil })

	// Under phoenix.Main, list length.App() in the Program's Apps, and do the rest in First.
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example", Apps: []cell.App{length.App()}})
	if err != nil {
		panic(err)
	}
	defer node.Close()

	for n, err := range length.Map(ctx, node, strings.FieldsSeq("on machines that come and go"), task.Options{}) {
		if err != nil {
			panic(err)
		}
		fmt.Print(n, " ")
	}
	// Output: 2 8 4 4 3 2
}

// A task that fails does not end the job.
func ExampleError() {
	parse := task.New("parse", func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) })

	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example", Apps: []cell.App{parse.App()}})
	if err != nil {
		panic(err)
	}
	defer node.Close()

	inputs := []string{"1", "two", "3"}
	for n, err := range parse.Map(ctx, node, slices.Values(inputs), task.Options{}) {
		if failed, ok := errors.AsType[*task.Error](err); ok {
			fmt.Println("no number:", inputs[failed.Index])
		} else if err != nil {
			panic(err) // the job has failed
		} else {
			fmt.Println(n)
		}
	}
	// Output:
	// 1
	// no number: two
	// 3
}
