package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

// nodeFlags are the flags of every verb that starts a node.
type nodeFlags struct {
	listen       string
	advertise    []string
	name         string
	workers      count
	memory       byteSize
	links        linkKinds
	leaveTimeout timeout
}

func (f *nodeFlags) register(flags *pflag.FlagSet) {
	f.leaveTimeout = timeout(25 * time.Second)
	flags.StringVar(&f.listen, "listen", "", "`host:port` for TCP and UDP (default: every interface, port 7470 or else a free one)")
	flags.StringSliceVar(&f.advertise, "advertise", nil, "`host:port` that others should dial, in place of this machine's addresses")
	flags.StringVar(&f.name, "name", "", "the node's `name` (default: the host's, with a random suffix)")
	flags.Var(&f.workers, "workers", "tasks to run at once; 0 only relays (default: the CPUs that it may use)")
	flags.Var(&f.memory, "memory", "memory for jobs, such as 8G (default: 80% of what it may use)")
	flags.Var(&f.links, "links", "kinds of link to use, out of tcp,quic (default: both)")
	flags.Var(&f.leaveTimeout, "leave-timeout", "how long a leave may take")
}

func (c *cli) startNode(ctx context.Context, f nodeFlags, a access) (*phoenix.Node, error) {
	workers := f.workers.n
	if f.workers.given && workers == 0 {
		workers = phoenix.NoWorkers
	}
	node, err := phoenix.Start(ctx, phoenix.Config{
		Seeds: a.seeds, Token: a.token.Secret,
		Listen: f.listen, Advertise: f.advertise, Name: f.name, Links: f.links,
		Apps: []cell.App{lu.App}, Workers: workers, Memory: int64(f.memory),
		LeaveTimeout: time.Duration(f.leaveTimeout), Logger: c.logger(),
	})
	return node, a.explain(err)
}

// membership is what start and join print once the node is a member.
type membership struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
	Join string `json:"join"`
}

func membershipOf(node *phoenix.Node) membership {
	return membership{node.Name(), node.Addr(), "phx join --seed " + node.Addr()}
}

func (m membership) text() string {
	return fmt.Sprintf("%s is a member. Add machines with:\n\n    %s\n\n", m.Name, m.Join)
}

// serve keeps a node in its cluster until it is told to stop. It tells of the
// leave on notes.
func (c *cli) serve(stop *stopper, f nodeFlags, a access, notes io.Writer) error {
	node, err := c.startNode(stop.gently, f, a)
	if err != nil {
		if stop.gently.Err() != nil {
			return nil // told to leave before it had joined
		}
		return err
	}
	printErr := c.print(membershipOf(node))
	if printErr == nil {
		select {
		case <-stop.gently.Done():
		case <-node.Leaving():
			stop.request() // the next signal is the one that ends the leave
		}
	}
	fmt.Fprintf(notes, "%s is leaving; signal again to stop at once\n", node.Name())
	if err := leaveCluster(stop, node); err != nil {
		return err
	}
	fmt.Fprintf(notes, "%s has left\n", node.Name())
	return printErr
}

// leaveCluster leaves gracefully, unless it is told to stop at once.
func leaveCluster(stop *stopper, node *phoenix.Node) error {
	defer context.AfterFunc(stop.now, func() { node.Close() })()
	err := node.Leave(context.Background())
	if errors.Is(err, phoenix.ErrClosed) {
		return fmt.Errorf("%s stopped before it had handed everything over", node.Name())
	}
	return err
}
