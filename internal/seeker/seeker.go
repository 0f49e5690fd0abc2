// Package seeker is what package phoenix shows of a node to a rendezvous. It
// lets the two meet without phoenix linking the rendezvous's libraries.
package seeker

import (
	"context"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
)

// Node is a running node that looks for its cluster.
type Node struct {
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
