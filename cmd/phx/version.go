package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/link"
)

type versionResult struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Protocol int    `json:"protocol"`
}

func (r versionResult) text() string {
	return fmt.Sprintf("phx %s (%s, %s, protocol %d)\n", r.Version, r.Go, r.Platform, r.Protocol)
}

func thisVersion() versionResult {
	return versionResult{Version: inspect.Version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Protocol: link.Version}
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this phx's version",
		Long:    "Print this phx's version. Nodes work together if their protocol is the same.",
		Example: "  phx version\n  phx exec --seed host -- phx version",
		Args:    noArgs,
		RunE:    func(*cobra.Command, []string) error { return c.print(thisVersion()) },
	}
}
