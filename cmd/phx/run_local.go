package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/guest"
	"github.com/phx-grid/phx/internal/node/local"
)

// exitGrace is what a local worker gets to exit in, beyond the time for its leave.
const exitGrace = 2 * time.Second

// withLocalWorkers keeps count workers in n's cluster while job runs. job is told how
// many have not been killed on their way in.
func (c *cli) withLocalWorkers(stop *stopper, n *node.Node, f nodeFlags, count int, job func(present int) error) error {
	seed, listen := host.ChildAddrs(n.Net().Bound())
	args := map[string][]string{}
	for i := range count {
		args[localName(n, i)] = append(workerArgs(f, i, count, machine.CPUs(), machine.Memory()),
			"--seed", seed, "--listen", listen, "--log-level", c.logLevel.String())
	}
	workers := &local.Workers{Token: n.Config().Token, Log: c.console}
	defer workers.Close(stop.now, f.LeaveTimeout+exitGrace)
	if err := workers.Start(stop.gently, args); err != nil {
		return fmt.Errorf("start a local worker: %w", err)
	}
	return job(workers.Present())
}

func localName(driver *node.Node, i int) string { return fmt.Sprintf("%.58s.%d", driver.Name(), i+1) }

// workerArgs gives worker i of n its share of the machine, unless the user has said
// what each is to have.
func workerArgs(f nodeFlags, i, n, cpus int, memory int64) []string {
	workers := cmp.Or(max(0, f.Workers), max(1, (cpus+n-1-i)/n))
	args := []string{
		"join", "--" + localFlag, "--json", "--leave-timeout", f.LeaveTimeout.String(),
		"--workers", fmt.Sprint(workers), "--memory", fmt.Sprint(cmp.Or(f.Memory, memory/int64(n))),
	}
	// Without --zone, they arrive at the driver's default.
	for _, flag := range [][]string{{"--zone", f.Zone}, {"--label", guest.Labels(f.Labels).String()}, {"--links", strings.Join(f.Links, ",")}} {
		if flag[1] != "" {
			args = append(args, flag...)
		}
	}
	if f.NoExec {
		args = append(args, "--no-exec")
	}
	return args
}
