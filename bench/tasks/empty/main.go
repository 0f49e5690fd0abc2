//go:build linux

// Empty runs tasks that do nothing. It prints how long they took, and the peak memory of their driver.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/task"
)

func main() {
	n := flag.Int("n", 100_000, "the number of tasks")
	flag.Parse()
	echo := task.New("echo", func(_ context.Context, i int) (int, error) { return i, nil })
	phoenix.Main(phoenix.Program{Apps: []cell.App{echo.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		inputs := func(yield func(int) bool) {
			for i := 0; i < *n && yield(i); i++ {
			}
		}
		began, next := time.Now(), 0
		for i, err := range echo.Map(ctx, node, inputs, task.Options{}) {
			if err != nil {
				return err
			} else if i != next {
				return fmt.Errorf("result %d is %d", next, i)
			}
			next++
		}
		fmt.Printf(`{"seconds": %g, "tasks": %d, "peak": %g}`+"\n", time.Since(began).Seconds(), next, rig.Memory(&os.Process{Pid: os.Getpid()}, "VmHWM"))
		return nil
	}})
}
