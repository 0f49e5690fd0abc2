package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/ui"
	"github.com/phx-grid/phx/internal/node"
)

// uiFlag is --ui of run, whose address is optional.
type uiFlag struct {
	httpAddr
	given bool
}

// usualUIPlace is what the flag gets without a value.
const usualUIPlace = "default"

func (f *uiFlag) Set(s string) error {
	if f.given = true; s == usualUIPlace {
		return nil
	}
	return f.httpAddr.Set(s)
}

// register adds the flag to run, once that has its apps.
func (f *uiFlag) register(run *cobra.Command) {
	run.PersistentFlags().VarPF(f, "ui", "", "serve a live dashboard while the job runs, on loopback unless given an address").NoOptDefVal = usualUIPlace
	for _, cmd := range append(run.Commands(), run) {
		check := cmd.Args
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if detach, _ := cmd.Flags().GetBool("detach"); detach && f.given {
				return errors.New("--ui does not go with --detach: watch a detached job with `phx ui`")
			}
			own := args
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				own = args[:dash]
			}
			for _, arg := range own {
				if f.given && new(httpAddr).Set(arg) == nil {
					return fmt.Errorf("the address of --ui follows an equals sign: --ui=%s", arg)
				}
			}
			if check == nil {
				return nil
			}
			return check(cmd, args)
		}
	}
}

// ownUI is the dashboard of a verb that has a node of its own. The nil one does nothing.
type ownUI struct {
	listener *ui.Listener
	console  *console
	server   *ui.Server
}

// openUI takes the port, so that a verb fails before it has begun anything.
func (c *cli) openUI(f uiFlag) (*ownUI, error) {
	if !f.given {
		return nil, nil
	}
	l, err := c.listenForUI(f.httpAddr)
	if err != nil {
		return nil, err
	}
	return &ownUI{listener: l, console: c.console}, nil
}

// serve begins once the node has started.
func (u *ownUI) serve(n *node.Node) {
	if u != nil {
		u.server = ui.Serve(u.listener, n.Control().Inspect)
		u.console.printf("dashboard: %s", u.listener.URL())
	}
}

// close tells open pages the job's outcome. Only its first call counts.
func (u *ownUI) close(outcome error) {
	if u == nil {
		return
	}
	switch {
	case u.server == nil:
		u.listener.Close()
	case outcome == nil:
		u.server.Close("The job has finished, and this dashboard with it.")
	default:
		u.server.Close(fmt.Sprintf("The job has stopped: %v.", outcome))
	}
	u.server = nil
}
