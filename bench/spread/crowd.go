//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
)

func (b bench) localCrowd(ctx context.Context) error {
	fmt.Printf("%d local members over TCP, each with a folder of its own\n", b.crowd)
	c, err := b.newCluster(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	for range b.crowd {
		if err := c.join(here, "--links", "tcp"); err != nil {
			return err
		}
	}
	report := func(what string, rounds int, once func() (float64, error)) (err error) {
		seconds := make([]float64, rounds)
		for i := range seconds {
			if seconds[i], err = once(); err != nil {
				return err
			}
		}
		fmt.Printf("  %-16s %s\n", what, spread(seconds, "s"))
		return nil
	}
	err = report("exec echo", b.rounds, func() (float64, error) {
		if err := c.settle(ctx); err != nil {
			return 0, err
		}
		out, seconds, err := c.run(ctx, here, "exec", "--", "echo", "hello")
		if answers := bytes.Count(out, []byte(": hello\n")); err == nil && answers != b.crowd {
			err = fmt.Errorf("%d of %d members have answered", answers, b.crowd)
		}
		return seconds, err
	})
	if err != nil {
		return err
	}
	// The largest puts gigabytes through one machine, so it runs once.
	for _, file := range []struct{ bytes, rounds int }{{1 << 10, b.rounds}, {1 << 20, b.rounds}, {16 << 20, 1}} {
		if err := c.makeFile(file.bytes); err != nil {
			return err
		}
		if err := report("cp of "+humanize.IBytes(uint64(file.bytes)), file.rounds, func() (float64, error) { return c.copy(ctx, here, b.crowd) }); err != nil {
			return err
		}
	}
	return nil
}
