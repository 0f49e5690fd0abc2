package dht

import (
	"reflect"
	"testing"

	"github.com/multiformats/go-multiaddr"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// FuzzRecord takes its input as a stranger's record, and as what a member has sealed.
func FuzzRecord(f *testing.F) {
	k, err := deriveKeys("token", "name")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(encodeContact(link.Contact{ID: peer.ID{1}, Addrs: []string{"a:1", "b:2"}, Host: 3, LoopbackPort: 4}))
	f.Add(multiaddr.StringCast("/http-path/AAAA").Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if addr, err := multiaddr.NewMultiaddrBytes(data); err == nil {
			if c, ok := k.open(addr); ok {
				t.Errorf("a record that nobody sealed gives %+v", c)
			}
		}
		trip := func(plain []byte) (link.Contact, bool) {
			addr, err := k.seal(plain)
			if err != nil {
				t.Fatal(err)
			}
			return k.open(addr)
		}
		if c, ok := trip(data); ok && len(c.Addrs) <= maxRecordAddrs {
			if again, ok := trip(encodeContact(c)); !ok || !reflect.DeepEqual(again, c) {
				t.Errorf("%+v comes back as %+v", c, again)
			}
		}
	})
}

func FuzzRendezvousAddr(f *testing.F) {
	for _, addr := range []string{"host", "host:1", "[::1]:2", "::1", "fe80::1%eth0", "/ip4/127.0.0.1", ":1"} {
		f.Add(addr)
	}
	f.Fuzz(func(t *testing.T, addr string) {
		named, err := parseRendezvous([]string{addr})
		if err != nil {
			return
		}
		again, err := parseRendezvous([]string{named[0].String()})
		if err != nil || again[0].host != named[0].host || again[0].port != named[0].port {
			t.Errorf("%q is %v, which comes back as %v (%v)", addr, named, again, err)
		}
	})
}
