//go:build linux

// Shared times accesses to a shared array on two processes: to a page at hand beside a
// mutex, and page faults beside a round trip of messages that brings as many bytes. Run it
// inside the checkout, on a quiet machine:
//
//	go run ./bench/shared
package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/phx-grid/phx/bench/internal/rig"
)

func main() {
	rig.Main("bench/shared", func(ctx context.Context, phx string) error {
		program := filepath.Join(filepath.Dir(phx), "program")
		if err := rig.CompileGo(ctx, "bench/shared/program", program); err != nil {
			return err
		}
		cluster := rig.NewCluster(ctx, phx)
		defer cluster.Close()
		run, err := cluster.Start("run", program, "--local", "1")
		if err != nil {
			return err
		}
		result, err := run.Result()
		fmt.Print(result.Output)
		return err
	})
}
