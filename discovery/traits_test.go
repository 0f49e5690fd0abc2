package discovery

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/routing/lifeline"
	"github.com/phx-grid/phx/routing/link"
)

func TestTheLargestTraitsLeaveRoomForAnAddress(t *testing.T) {
	traits := Traits{Scope: strings.Repeat("s", maxScopeBytes), Labels: map[string]string{"a": "", "b": strings.Repeat("v", maxLabelBytes-6)}}
	if err := traits.check(); err != nil {
		t.Fatal(err)
	}
	d := Metadata{
		Revision: 1, Name: strings.Repeat("n", maxNameBytes), Workers: 1 << 20, Contact: link.Contact{Host: 1 << 63, LoopbackPort: 65535},
		Lifeline: lifeline.Address{Machine: 1 << 63, PID: 1 << 22, File: 1 << 20},
		Traits:   Traits{Role: Child, Platform: "dragonfly/amd64", Scope: traits.Scope, Labels: traits.Labels},
	}
	for wait, addrs := range map[time.Duration]int{0: 2, math.MaxInt64: 1} {
		d.DriverWait, d.Contact.Addrs = wait, slices.Repeat([]string{"[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535"}, 20)
		d.trim()
		got, err := decodeMetadata(d.Contact.ID, d.encode())
		if err != nil || !reflect.DeepEqual(got, d) || len(d.Contact.Addrs) < addrs || len(d.encode()) > memberlist.MetaMaxSize {
			t.Errorf("%+v came back as %+v: %v", d, got, err)
		}
	}
}

func TestBadLabels(t *testing.T) {
	for key, value := range map[string]string{"": "v", "a=b": "v", "comma": "a,b", "escape": "\x1b[2J", "long": strings.Repeat("v", maxLabelBytes)} {
		if (Traits{Labels: map[string]string{key: value}}).check() == nil {
			t.Errorf("%q=%q was accepted", key, value)
		}
	}
}
