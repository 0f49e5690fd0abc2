package main

import (
	"fmt"

	"github.com/phx-grid/phx/internal/admin/launch"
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
	var rows []string
	for _, n := range r.Nodes {
		how := "at " + n.Addr
		if n.Tunnelled {
			how = "through SSH"
		}
		rows = append(rows, n.Name+"\tis a member "+how)
	}
	for _, f := range r.Failed {
		rows = append(rows, f.Host+"\tfailed: "+f.Error)
	}
	if len(r.Nodes) == 0 {
		return table(rows)
	}
	return table(rows) + fmt.Sprintf("\nUse the cluster with:\n\n    export %s=%s\n    phx status\n    phx run lu --n 8192\n    phx stop\n\n", seedEnv, shellWord(r.Seed))
}
