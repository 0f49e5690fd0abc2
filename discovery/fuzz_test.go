package discovery

import (
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

func FuzzMetadata(f *testing.F) {
	f.Add(Metadata{Revision: 2, Name: "a", Workers: 3, Contact: link.Contact{Addrs: []string{"a:1"}, LoopbackPort: 1}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decodeMetadata(peer.ID{1}, data)
		if err != nil {
			return
		}
		if again, err := decodeMetadata(peer.ID{1}, first.encode()); err != nil || !reflect.DeepEqual(again, first) || first.member(Alive).Workers < 0 {
			t.Errorf("%+v comes back as %+v (%v)", first, again, err)
		}
	})
}

// startAlone starts a cluster of one, on a network in memory.
func startAlone(t *testing.T, host *memnet.Host, cfg Config) *Membership {
	o, err := routing.New(routing.Config{Token: "token", Network: host})
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(o, cfg)
	if err != nil {
		t.Fatal(err)
	}
	o.Start()
	t.Cleanup(func() {
		m.Close()
		o.Close()
	})
	return m
}

// FuzzGossip gives a running member any packet or list, which must not keep a joiner out.
func FuzzGossip(f *testing.F) {
	// These are in memberlist's encoding: a kind, and MessagePack.
	node := "\xa4Name\xda\x00\x20" + peer.ID{1}.String() + "\xabIncarnation\x01\xa3Vsn\xa6\x01\x05\x02\x00\x00\x00"
	f.Add([]byte("\x00\x81\xa5SeqNo\x01"))
	f.Add([]byte("\x04\x83" + strings.Replace(node, "Name", "Node", 1)))
	f.Add([]byte("\x06\x82\xa5Nodes\x01\xa4Join\xc3\x83" + node))
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			network := memnet.New()
			seed, joiner := startAlone(t, network.Host("seed"), Config{}), startAlone(t, network.Host("joiner"), Config{})
			seed.receiveGossip(peer.ID{1}, data)
			_, _ = seed.serveExchange(t.Context(), peer.ID{1}, exchangeMessage{Reachable: []peer.ID{{1}}, List: data})
			synctest.Wait()
			if err := joiner.Join(t.Context(), []string{seed.net.Addr()}); err != nil || len(seed.Members()) != 2 {
				t.Errorf("the seed has the members %v (%v)", seed.Members(), err)
			}
		})
	})
}
