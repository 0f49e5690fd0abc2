package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/node"
)

// membership is what start and join print once the node is a member.
type membership struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
	Join string `json:"join"`
}

func (a access) membershipOf(n *node.Node) membership {
	join := "phx join --seed " + n.Addr()
	if a.named != nil {
		join = "phx join --dht " + strings.Join(a.named.Rendezvous, ",") + " --cluster " + shellWord(a.named.Name)
	}
	return membership{n.Name(), n.Addr(), join}
}

func (m membership) text() string {
	return fmt.Sprintf("%s is a member. Add machines with:\n\n    %s\n\n", m.Name, m.Join)
}

// serve keeps a node in its cluster until it is told to stop. It tells of the
// leave on notes.
func (c *cli) serve(stop *stopper, f nodeFlags, a access, role discovery.Role, notes io.Writer) error {
	go tendHeap(stop.now)
	life := newLifetime(f)
	entering, cancel := life.bound(stop.gently)
	defer cancel()
	n, err := c.startNode(entering, f, a, role, c.services(f))
	if err != nil {
		if stop.gently.Err() != nil {
			return nil // told to leave before it had joined
		}
		if entering.Err() != nil {
			return fmt.Errorf("the node's --lifetime ended before it had joined: %w", err)
		}
		return err
	}
	leaving := context.Background()
	printErr := c.print(a.membershipOf(n))
	if printErr == nil {
		if held, due := life.await(n, stop.gently.Done(), n.Leaving()); due {
			fmt.Fprintf(notes, "%s holds %s, and has %v left of its --lifetime\n",
				n.Name(), humanize.IBytes(uint64(held)), time.Until(life.end).Round(100*time.Millisecond))
			leaving, cancel = life.bound(leaving) // in place of --leave-timeout
			defer cancel()
		}
		stop.request() // the next signal is the one that ends the leave
	}
	fmt.Fprintf(notes, "%s is leaving; signal again to stop at once\n", n.Name())
	if err := leaveWithin(leaving, stop, n); err != nil {
		return err
	}
	fmt.Fprintf(notes, "%s has left\n", n.Name())
	return printErr
}
