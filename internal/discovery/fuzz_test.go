package discovery

import (
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/memnet"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

func FuzzCard(f *testing.F) {
	f.Add(card{edition: 2, name: "a", workers: 3, leaving: true, contact: link.Contact{Addrs: []string{"a:1"}, LoopbackPort: 1}}.encode())
	f.Add(card{edition: 1, name: strings.Repeat("n", memberlist.MetaMaxSize)}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decodeCard(peer.ID{1}, data)
		if err != nil {
			return
		}
		again, err := decodeCard(peer.ID{1}, c.encode())
		if err != nil || !reflect.DeepEqual(again, c) || c.workers < 0 || len(data) > memberlist.MetaMaxSize {
			t.Errorf("%+v comes back as %+v (%v)", c, again, err)
		}
	})
}

// startAlone starts a cluster of one, on a network in memory.
func startAlone(t *testing.T, host *memnet.Host, cfg Config) *Membership {
	o, err := overlay.New(overlay.Config{Token: "token", Network: host})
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

// FuzzDatagram gives a running member any datagram, which must not keep a joiner out.
func FuzzDatagram(f *testing.F) {
	// These are in memberlist's encoding: a kind, and MessagePack.
	node := "\xa4Name\xda\x00\x20" + peer.ID{1}.String() + "\xabIncarnation\x01\xa3Vsn\xa6\x01\x05\x02\x00\x00\x00"
	f.Add([]byte("\x01\x00\x81\xa5SeqNo\x01"))
	f.Add([]byte("\x01\x04\x83" + strings.Replace(node, "Name", "Node", 1)))
	f.Add([]byte("\x02\x01\x06\x82\xa5Nodes\x01\xa4Join\xc3\x83" + node))
	f.Add([]byte("\x03\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			network := memnet.New()
			seed, joiner := startAlone(t, network.Host("seed"), Config{}), startAlone(t, network.Host("joiner"), Config{})
			seed.transport.receive(peer.ID{1}, data)
			synctest.Wait()
			if err := joiner.Join(t.Context(), []string{seed.net.Addr()}); err != nil || len(seed.Members()) != 2 {
				t.Errorf("the seed has the members %v (%v)", seed.Members(), err)
			}
		})
	})
}
