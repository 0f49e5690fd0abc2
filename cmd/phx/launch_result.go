package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/phx-grid/phx/internal/launch"
)

type launchResult struct {
	// Seed works from this machine. It is empty if there is no cluster.
	Seed   string           `json:"seed"`
	Nodes  []launch.Node    `json:"nodes"`
	Failed []launch.Failure `json:"failed"`
	// Stays tells that the command goes on running, for its SSH links.
	Stays bool `json:"stays"`
}

func (r launchResult) text() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, n := range r.Nodes {
		how := "at " + n.Addr
		if n.Tunnelled {
			how = "through SSH"
		}
		fmt.Fprintf(table, "%s\tis a member %s\n", n.Name, how)
	}
	for _, f := range r.Failed {
		fmt.Fprintf(table, "%s\tfailed: %s\n", f.Host, f.Error)
	}
	_ = table.Flush() // a Builder takes everything
	if len(r.Nodes) > 0 {
		fmt.Fprintf(&b, "\nUse the cluster with:\n\n    export %s=%s\n    phx status\n    phx run lu --n 8192\n    phx stop\n\n", seedEnv, shellWord(r.Seed))
	}
	return b.String()
}
