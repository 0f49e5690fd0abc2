package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
)

// memberNames is the value of --on. It refuses an empty one, as from a variable
// that is not set, which would otherwise choose every member.
type memberNames []string

func (n *memberNames) Type() string   { return "names" }
func (n *memberNames) String() string { return strings.Join(*n, ",") }

func (n *memberNames) Set(s string) error {
	for name := range strings.SplitSeq(s, ",") {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("want names of members, such as node1,node2")
		}
		*n = append(*n, name)
	}
	return nil
}

// choice is the flags by which a verb picks the hosts that it acts on.
type choice struct {
	on    memberNames
	where labels
}

func (ch *choice) register(flags *pflag.FlagSet) {
	flags.Var(&ch.on, "on", "only the member of this `name` or ID; repeat it or use commas")
	flags.Var(&ch.where, "where", "only the members that have this label; repeat it or use commas")
}

// among is hosts for the whole cluster that a guest has joined.
func (ch *choice) among(g guest) ([]discovery.Member, error) {
	members, err := g.roll()
	if err != nil {
		return nil, err
	}
	return ch.hosts(members)
}

// hosts returns the chosen ones among the members, at least one, ordered by name.
func (ch *choice) hosts(members []discovery.Member) (hosts []discovery.Member, err error) {
	for _, m := range members {
		if len(ch.on) == 0 && m.Role == discovery.Host && m.State != discovery.Leaving {
			hosts = append(hosts, m)
		}
	}
	for _, name := range ch.on {
		m, err := control.Find(members, name)
		if err != nil {
			return nil, err
		}
		if m.Role != discovery.Host {
			return nil, fmt.Errorf("%s does not lend its machine: only `phx start` and `phx join` do", m.Name)
		}
		hosts = append(hosts, m)
	}
	hosts = slices.DeleteFunc(hosts, func(m discovery.Member) bool { return !m.Matches(ch.where) })
	switch {
	case len(hosts) == 0 && len(ch.where) > 0:
		return nil, fmt.Errorf("no member matches --where %s: `phx status` lists their labels", &ch.where)
	case len(hosts) == 0:
		return nil, errors.New("the cluster has no member that `phx start` or `phx join` started")
	}
	slices.SortFunc(hosts, func(a, b discovery.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:]))
	})
	return slices.CompactFunc(hosts, func(a, b discovery.Member) bool { return a.ID == b.ID }), nil
}
