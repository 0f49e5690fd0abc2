package doctor

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/phx-grid/phx/routing/link"
)

func TestClassify(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("2001:db8::2")}
	for views, want := range map[string]NAT{
		"":                                  Untested,
		"10.0.0.2:5000 [2001:db8::2]:5000":  None,
		"127.0.0.1:5000":                    None,
		"203.0.113.1:5000":                  Steady,
		"203.0.113.1:61 203.0.113.1:61":     Steady,
		"203.0.113.1:5000 [2001:db8::9]:61": Steady,
		"203.0.113.1:61":                    Unclear,
		"203.0.113.1:61 10.0.0.2:5000":      Unclear,
		"203.0.113.1:61 203.0.113.1:62":     PerPeer,
		"203.0.113.1:5000 203.0.113.2:5000": PerPeer,
	} {
		var seen []netip.AddrPort
		for view := range strings.FieldsSeq(views) {
			seen = append(seen, netip.MustParseAddrPort(view))
		}
		got, outside := classify(own, 5000, seen)
		if behind := want != None && want != Untested; got != want || behind != (outside.String() == "203.0.113.1") {
			t.Errorf("seen as %q: %s at %v, want %s", views, got, outside, want)
		}
	}
}

func TestAdvice(t *testing.T) {
	tcp := []link.Kind{link.TCP}
	var many []Member
	for _, name := range "abcdefg" {
		many = append(many, Member{Name: string(name)})
	}
	for phrase, r := range map[string]Report{
		"no other member":             {},
		"nothing to open":             {Members: []Member{{Name: "a", In: tcp}}},
		"a, b, c, d and 3 others":     {NAT: PerPeer, Members: many},
		"of a (10.0.0.3:9)":           {NAT: None, Members: []Member{{Name: "a", Addrs: []string{"10.0.0.3:9"}}}},
		"Let b connect to it too":     {NAT: None, Members: []Member{{Name: "a", In: tcp}, {Name: "b"}}},
		"--advertise [2001:db8::1]:9": {NAT: Steady, Outside: "2001:db8::1", Port: 9, Members: []Member{{Name: "a"}}},
	} {
		r.judge()
		if advice := strings.Join(r.Advice, "\n"); !strings.Contains(advice, phrase) {
			t.Errorf("the advice lacks %q:\n%s", phrase, advice)
		}
	}
}
