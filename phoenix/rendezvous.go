package phoenix

import (
	"context"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

// Rendezvous finds a cluster by name. Cluster in package discovery/dht is one, and
// is apart so that programs which do not use it need not link libp2p. The
// interface is not for implementing elsewhere.
type Rendezvous interface {
	Attach(ctx context.Context, node discovery.Seeker) (detach func(), err error)
}

// enter gets the node into its cluster. It ends the count on n.seeking.
func (n *Node) enter(ctx context.Context, cfg Config) error {
	defer n.seeking.Done()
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
	n.seeking.Go(func() {
		// A leaver should neither attract newcomers nor merge clusters.
		select {
		case <-n.leaving:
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
