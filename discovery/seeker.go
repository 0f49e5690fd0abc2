package discovery

import (
	"context"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// Seeker is what a rendezvous needs of a running node to find the node's cluster.
type Seeker struct {
	Token string
	Links []string
	// Wait is how long to go on trying a rendezvous that does not answer.
	Wait   time.Duration
	Logger *slog.Logger

	// Contact returns how to reach the node now.
	Contact func() link.Contact
	// Members returns the present members, the node included.
	Members func() []peer.ID
	// Join merges the node's cluster with that of the node id at addr.
	Join func(ctx context.Context, id peer.ID, addr string) error
}
