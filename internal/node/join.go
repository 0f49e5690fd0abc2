package node

import (
	"context"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

// withdrawTimeout bounds the leave of a node whose start failed.
const withdrawTimeout = 2 * time.Second

// Rendezvous finds a cluster by name.
type Rendezvous interface {
	Attach(ctx context.Context, node discovery.Seeker) (detach func(), err error)
}

// Start is [New] and [Node.Start], for a node without services.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err // before a token is made
	}
	n, err := New(cfg)
	if err == nil {
		err = n.Start(ctx)
	}
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Start makes the node a member of the cluster of its seeds or its rendezvous, or
// of a new one. ctx bounds only the start. If that fails, the node is closed.
func (n *Node) Start(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		n.joining.Add(1) // before anybody can ask the node to leave
		n.net.Start()
		err = n.join(ctx)
	}
	if err == nil {
		for _, s := range n.services {
			if s, ok := s.(interface{ Joined() }); ok {
				s.Joined()
			}
		}
		return nil
	}
	// A join that was interrupted may have got far enough for the node to be given cells.
	if len(n.members.Members()) > 1 {
		n.LeaveWithin(withdrawTimeout)
	}
	n.Close()
	return err
}

// join gets the node into its cluster. It ends the count on n.joining.
func (n *Node) join(ctx context.Context) (err error) {
	cfg := n.cfg
	defer n.joining.Done()
	defer func() {
		if err == nil {
			n.history.Joined()
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()
	if len(cfg.Seeds) > 0 {
		if err := n.members.Join(ctx, cfg.Seeds); err != nil {
			return err
		}
	}
	if cfg.Rendezvous == nil {
		return nil
	}
	detach, err := cfg.Rendezvous.Attach(ctx, discovery.Seeker{
		Token: cfg.Token, Links: cfg.Links, Wait: cfg.SeedWait, Logger: cfg.Logger,
		Contact: n.net.Contact, Members: n.memberIDs, Join: n.members.JoinMember,
	})
	if err != nil {
		return err
	}
	n.joining.Go(func() {
		// A leaver should neither attract newcomers nor merge clusters.
		select {
		case <-n.Leaving():
		case <-n.life.Done():
		}
		detach()
	})
	return nil
}

func (n *Node) memberIDs() (ids []peer.ID) {
	for _, m := range n.members.Members() {
		ids = append(ids, m.ID)
	}
	return ids
}
