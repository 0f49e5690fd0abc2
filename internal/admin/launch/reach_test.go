package launch

import (
	"strings"
	"testing"
)

func TestIsolatedNodes(t *testing.T) {
	for _, c := range []struct {
		what, links, reached string
		seeded               bool
		want                 string
	}{
		{what: "a chain", links: "ab bc cd"},
		{what: "the first is alone", links: "bc cd", reached: "a", want: "a"},
		{what: "all are alone", want: "abcd"},
		{what: "all are alone, and one can be reached", reached: "c", want: "abd"},
		{what: "two sites", links: "ab cd", want: "cd"},
		{what: "two sites, and the second can be reached", links: "ab cd", reached: "d", want: "ab"},
		{what: "the larger group does not reach the seed's", links: "a* bc cd", reached: "abcd", seeded: true, want: "bcd"},
	} {
		var nodes []*node
		for name := range strings.SplitSeq("abcd", "") {
			n := &node{Node: Node{Name: name}}
			if strings.Contains(c.reached, name) {
				n.direct = name + ":7470"
			}
			nodes = append(nodes, n)
		}
		g := groups{}
		for link := range strings.FieldsSeq(c.links) {
			g.join(link[:1], strings.Replace(link[1:], "*", cluster, 1))
		}
		var got strings.Builder
		for _, n := range g.isolated(nodes, c.seeded) {
			got.WriteString(n.Name)
		}
		if got.String() != c.want {
			t.Errorf("%s: the isolated nodes are %q, want %q", c.what, &got, c.want)
		}
	}
}
