package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node/guest"
)

// onMember takes NODE:PATH apart, where an empty NODE stands for all. A path that exists
// here is a local one, whatever its name.
func onMember(arg string) (node, path string, ok bool) {
	node, path, ok = strings.Cut(arg, ":")
	_, err := os.Lstat(arg)
	return node, path, ok && err != nil && !strings.ContainsAny(node, `/\`) && filepath.VolumeName(arg) == ""
}

// copyFrom brings files here from the member named node, or else from all that are chosen.
func (c *cli) copyFrom(stop *stopper, chosen choice, node string, wanted distribution.Wanted, dest string) error {
	_, _, destOnMember := onMember(dest)
	switch {
	case wanted.Path == "":
		return usageError{fmt.Errorf("name a path after %s:, or . for the member's working folder", node)}
	case destOnMember:
		return usageError{fmt.Errorf("cp does not copy between members: copy to this machine first, or write ./%s if that is a path", dest)}
	case node != "" && len(chosen.on)+len(chosen.where) > 0:
		return usageError{fmt.Errorf("%s: names the member already: with --on or --where, write :%s", node, wanted.Path)}
	case node != "":
		chosen.on = []string{node}
	}
	return c.onHosts(stop, chosen, func(g guest.Guest, hosts []discovery.Member) error {
		start := time.Now()
		received, hide := c.showReceived(stop.gently)
		var all []distribution.Collected
		if node != "" {
			all = append(all, g.Files.Collect(stop.gently, hosts[0], wanted, dest, received))
		} else {
			all = g.Files.CollectAll(stop.gently, hosts, wanted, dest, received)
		}
		hide()
		r := newCollectResult(wanted.Path, all, time.Since(start))
		if r.failed > 0 && node != "" && !c.json {
			return fmt.Errorf("from %s: %s", node, r.Members[0].Error)
		}
		if err := c.print(r); err != nil || r.failed == 0 {
			return err
		}
		return fmt.Errorf("%s did not come from %d of %d members", wanted.Path, r.failed, len(all))
	})
}

// showReceived keeps a count of bytes in the status line, until hide is called.
func (c *cli) showReceived(ctx context.Context) (received func(bytes int), hide func()) {
	var total atomic.Uint64
	return func(bytes int) { total.Add(uint64(bytes)) }, cond.Go(ctx, func(ctx context.Context) {
		defer c.console.setStatus("")
		for cond.Sleep(ctx, copyFrame) == nil {
			c.console.setStatus("received " + humanize.Bytes(total.Load()))
		}
	})
}

type collectResult struct {
	File    string       `json:"file"`
	Files   int          `json:"files"`
	Bytes   int64        `json:"bytes"`
	Seconds float64      `json:"seconds"`
	Members []copyMember `json:"members"`
	failed  int
}

func newCollectResult(file string, all []distribution.Collected, took time.Duration) collectResult {
	r := collectResult{File: file, Seconds: took.Seconds()}
	for _, got := range all {
		m := copyMember{Name: got.Member.Name, State: copyWritten, Path: got.Path}
		if got.Err != nil {
			if m.State, m.Error = copyFailed, got.Err.Error(); errors.Is(got.Err, context.Canceled) {
				m.Error = "interrupted"
			}
			r.failed++
		}
		r.Files, r.Bytes, r.Members = r.Files+got.Files, r.Bytes+got.Bytes, append(r.Members, m)
	}
	return r
}

func (r collectResult) text() (text string) {
	for _, m := range r.Members {
		text += fmt.Sprintf("from %s: %s\n", m.Name, m.outcome())
	}
	return text + fmt.Sprintf("%s (%s) came from %d of %d members in %.2f s\n",
		r.File, describeFiles(r.Files, r.Bytes), len(r.Members)-r.failed, len(r.Members), r.Seconds)
}
