// Package dht finds a cluster by its name, through a private Kademlia DHT.
//
// The DHT is made of standing rendezvous nodes, each a [Server]. Every member of
// a named [Cluster] keeps a record there of where it can be dialled, so the name
// outlives any one member. A rendezvous needs no token and is not trusted: it
// cannot read or forge records, and a record counts only once phx's own TLS
// handshake has shown that its node is at that address.
//
// member.go keeps a node listed and joined, directory.go writes and reads the records
// of record.go, and probe.go finds which of them still stand for a node. server.go is
// the rendezvous. Both sides run on host.go, and connect through dial.go.
//
// Nothing is contacted but the rendezvous nodes that are named, those that they
// are joined to, and the cluster's members. The package silences libp2p's logs
// for the whole process, unless GOLOG_LOG_LEVEL is set.
package dht

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/token"
)

// ErrNoMember reports that the rendezvous answered, but no member did.
var ErrNoMember = errors.New("no member answers")

// Cluster names a cluster. As the Rendezvous of a phoenix.Config, it has the
// node join the members that are there, or found the cluster if there are none.
type Cluster struct {
	// Name tells apart the clusters that share a token.
	Name string
	// Rendezvous are the host:ports of rendezvous nodes; one that answers is
	// enough. The port defaults to 7471.
	Rendezvous []string
}

// Seed returns the address of a present member, without joining. If there is
// none, it takes a few seconds to report [ErrNoMember], because members need
// that long to return to a rendezvous that has just restarted.
func (c Cluster) Seed(ctx context.Context, secret string) (string, error) {
	m, err := newMember(c, discovery.Seeker{Token: token.Clean(secret)})
	if err != nil {
		return "", err
	}
	defer m.directory.close()
	for deadline := time.Now().Add(outagePause + time.Second); ; {
		last := time.Now().After(deadline)
		records, err := m.directory.exchange(ctx, nil)
		if err != nil {
			return "", err
		}
		if found, err := m.prober.first(ctx, records); !errors.Is(err, ErrNoMember) {
			return found.addr, err
		}
		if last {
			return "", fmt.Errorf("%w in the cluster %q at %s: check the name, and that the token is the cluster's",
				ErrNoMember, c.Name, strings.Join(c.Rendezvous, ", "))
		}
		if err := cond.Sleep(ctx, shortestPause); err != nil {
			return "", err
		}
	}
}

// Attach is for package phoenix. It lists the node, joins it to the members that
// answer, and keeps doing both until detach is called. ctx bounds only the start.
func (c Cluster) Attach(ctx context.Context, node discovery.Seeker) (detach func(), err error) {
	m, err := newMember(c, node)
	if err != nil {
		return nil, err
	}
	if err := m.start(ctx); err != nil {
		m.directory.close()
		return nil, err
	}
	return cond.Go(context.Background(), m.maintain), nil
}
