package discovery

import (
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/memberlist"
)

func TestTheLargestTraitsLeaveRoomForAnAddress(t *testing.T) {
	c := card{edition: 1, name: strings.Repeat("n", maxNameBytes), workers: 1 << 20, traits: Traits{
		Role: Child, Platform: "dragonfly/amd64", Scope: strings.Repeat("s", maxScopeBytes),
		Labels: map[string]string{"a": "", "b": strings.Repeat("v", maxLabelBytes-6)},
	}}
	if err := c.traits.check(); err != nil {
		t.Fatal(err)
	}
	for range 20 {
		c.contact.Addrs = append(c.contact.Addrs, "[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535")
	}
	c.trim()
	got, err := decodeCard(c.contact.ID, c.encode())
	if err != nil || !reflect.DeepEqual(got, c) || len(c.contact.Addrs) < 2 || len(c.encode()) > memberlist.MetaMaxSize {
		t.Errorf("%+v came back as %+v: %v", c, got, err)
	}
}

func TestBadLabels(t *testing.T) {
	for key, value := range map[string]string{"": "v", "a=b": "v", "comma": "a,b", "escape": "\x1b[2J", "long": strings.Repeat("v", maxLabelBytes)} {
		if (Traits{Labels: map[string]string{key: value}}).check() == nil {
			t.Errorf("%q=%q was accepted", key, value)
		}
	}
}
