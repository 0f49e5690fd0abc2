package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/admin/launch"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/link"
)

type launchFlags struct {
	cfg       launch.Config // its Args are the node's flags as they were given
	node      nodeFlags
	hostFiles []string
	ssh       string
	binaries  []string
	agentDir  string
}

func (c *cli) launchCommand() *cobra.Command {
	f := &launchFlags{cfg: launch.Config{Parallel: 8, Timeout: 30 * time.Second}}
	cmd := &cobra.Command{
		Use:   "launch HOST...",
		Short: "Start nodes on other machines, through ssh",
		Long: `Copy phx to each host through your own ssh, and start a node there. A host needs
only a POSIX shell, and nothing stays on it once its node has ended.

With --seed the nodes join that cluster, and without it they form a new one.
Hosts that fail are listed, and the rest go on. phx stop ends the cluster.

The nodes outlive this command. If some can be reached by SSH alone, or their
hosts would kill them at logout, it says so and stays with its SSH connections.`,
		Example: "  phx launch 'node[01-16]'\n  phx launch --hosts hosts.txt --workers 8 --lifetime 12h\n  phx launch --seed node01 me@gpu7 --label gpu=a100",
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.agentDir != "" {
				return launch.Agent(cmd.Context(), f.agentDir, os.Stdin, c.stdout)
			}
			stop, release := stopOnSignals(cmd.Context())
			defer release()
			return c.launch(stop, f, args)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.hostFiles, "hosts", nil, "read hosts from this `file`, or - for standard input")
	flags.StringVar(&f.ssh, "ssh", "ssh", "the ssh `command`, with options such as 'ssh -F config'")
	flags.StringArrayVar(&f.binaries, "binary", nil, "a `file` with a build of phx for hosts of another platform; repeat it")
	flags.StringVar(&f.cfg.Dir, "dir", "", "the `folder` on each host to keep phx in (default: $TMPDIR or /tmp, else /var/tmp, else home)")
	flags.Var(count(&f.cfg.Parallel), "parallel", "hosts to set up at once")
	flags.Var(timeout(&f.cfg.Timeout), "timeout", "give up a host on which nothing happens for so long")
	flags.StringVar(&f.agentDir, launch.AgentFlag, "", "be a host's end of a launch, which has this folder")
	flags.Lookup(launch.AgentFlag).Hidden = true

	ofNode := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.node.registerHost(ofNode)
	ofNode.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "name" && flag.Name != "advertise" { // no two nodes can share these
			flag.Value = passedOn{flag.Value, flag.Name, &f.cfg.Args}
			flags.AddFlag(flag)
		}
	})
	flags.Lookup("listen").Usage = "`host:port` for TCP and UDP on each host; with a host, this machine listens on loopback alone (default: every interface, port 7470 or else a free one)"
	return cmd
}

// passedOn is the value of a flag that is checked here, and meant for the nodes.
type passedOn struct {
	pflag.Value
	name string
	args *[]string
}

func (p passedOn) Set(s string) error {
	*p.args = append(*p.args, "--"+p.name+"="+s)
	return p.Value.Set(s)
}

func (f *launchFlags) check() error {
	switch {
	case f.cfg.Parallel == 0:
		return errors.New("--parallel must be 1 or more")
	case strings.TrimSpace(f.ssh) == "":
		return errors.New("--ssh needs a command")
	case strings.ContainsAny(f.cfg.Dir, "\r\n"):
		return errors.New("--dir cannot have a line break")
	case len(f.node.Links) > 0 && !slices.Contains(f.node.Links, "tcp"):
		return errors.New("launched nodes join over TCP: add tcp to --links")
	}
	_, _, err := link.SplitAddr(f.node.Listen, 0)
	return err
}

func (f *launchFlags) hosts(args []string) ([]string, error) {
	var hosts launch.Hosts
	for _, arg := range args {
		if err := hosts.Add(arg); err != nil {
			return nil, usageError{err}
		}
	}
	for _, path := range f.hostFiles {
		file := os.Stdin
		if path != "-" {
			var err error
			if file, err = os.Open(path); err != nil {
				return nil, err
			}
		}
		err := hosts.Read(file)
		if file.Close(); err != nil {
			return nil, fmt.Errorf("--hosts %s: %w", path, err)
		}
	}
	switch {
	case len(hosts.Names) > 0:
		return hosts.Names, nil
	case len(f.hostFiles) > 0:
		return nil, fmt.Errorf("there is no host in %s", strings.Join(f.hostFiles, ", "))
	}
	return nil, usageError{errors.New("name the hosts to launch on, or a file of them with --hosts")}
}

func (c *cli) launch(stop *stopper, f *launchFlags, args []string) error {
	if err := f.check(); err != nil {
		return usageError{err}
	}
	hosts, err := f.hosts(args)
	if err != nil {
		return err
	}
	cfg := f.cfg
	cfg.SSH, cfg.Lifetime = strings.Fields(f.ssh), f.node.lifetime.Span
	cfg.Args = append(cfg.Args, "--log-level="+c.logLevel.String())
	cfg.Progress = func(done int) { c.console.setStatus(fmt.Sprintf("launching: %d of %d hosts", done, len(hosts))) }
	if _, err := exec.LookPath(cfg.SSH[0]); err != nil {
		return fmt.Errorf("%w: install OpenSSH's client, or name it with --ssh", err)
	}
	if cfg.Binaries, err = launch.OpenBinaries(f.binaries); err != nil {
		return err
	}
	defer cfg.Binaries.Close()
	var cluster bootstrap.Cluster
	if c.clusterGiven() {
		cluster, err = c.clusterToAsk(stop.gently)
	} else {
		cluster.Token, err = token.FindOrCreate(c.tokenFile)
	}
	if err != nil {
		return err
	}
	relay, err := cfg.StartRelay(stop.gently, cluster, c.nodeOptions(f.node))
	if err != nil {
		return err
	}

	cfg.Progress(0)
	l, err := launch.Start(stop.gently, cfg, hosts)
	c.console.setStatus("")
	// The tunnels carry the relay's goodbye. The launch has its outcome without.
	defer l.Close()
	defer func() { _ = leaveCluster(context.Background(), stop, relay) }()
	switch {
	case errors.Is(err, launch.ErrNoSeed):
		return fmt.Errorf("%w at %s, so the nodes are leaving again: check the address, or form a new cluster without --seed", err, strings.Join(cfg.Seeds, ", "))
	case err != nil:
		return errors.New("interrupted: the nodes that had started are leaving again")
	}

	r := launchResult(l.Outcome)
	if r.Stays && r.Seed == "" {
		r.Seed = cfg.RelayAddr
	}
	if err := c.print(r); err != nil {
		return err
	}
	failed := len(l.Failed)
	if r.Stays {
		failed += c.holdTunnels(stop, l, relay)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d hosts failed", failed, len(hosts))
	}
	return nil
}

// holdTunnels returns when the launcher is told to stop, or is needed no more.
func (c *cli) holdTunnels(stop *stopper, l *launch.Launch, relay *node.Node) (lost int) {
	var tunnelled, atLogout []string
	for _, n := range l.Nodes {
		if n.Tunnelled {
			tunnelled = append(tunnelled, n.Name)
		} else if n.EndsAtLogout {
			atLogout = append(atLogout, n.Name)
		}
	}
	if len(atLogout) > 0 {
		c.console.printf("warning: these nodes' hosts kill a user's processes at logout (KillUserProcesses in logind.conf), so they leave when this command ends: %s", strings.Join(atLogout, ", "))
	}
	if len(tunnelled) > 0 {
		c.console.printf("warning: these nodes reach the cluster only through SSH, and leave when this command ends: %s", strings.Join(tunnelled, ", "))
	}
	if l.Seed == "" {
		c.console.printf("warning: this machine reaches the cluster only through SSH, so the seed above works until this command ends")
	}
	c.console.printf("staying to keep the SSH connections; Ctrl-C ends them")
	defer relay.OnLeave(stop.request)()
	return l.KeepTunnels(stop.gently, stop.now, func(n launch.Node, news string) { c.console.printf("%s: %s", n.Name, news) })
}

// launchResult has the relay for its seed if no other works from this machine.
type launchResult launch.Outcome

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
