package doctor

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/phx-grid/phx/routing/link"
)

// maxNames keeps a sentence readable in a large cluster.
const maxNames = 5

func (r Report) advise() []string {
	if len(r.Members) == 0 {
		return []string{"The cluster has no other member to test against."}
	}
	var advice []string
	relayed := r.where(func(m Member) bool { return m.Path == Relayed })
	punched := r.where(func(m Member) bool { return m.Path == Punched })
	switch {
	case len(relayed) > 0:
		advice = append(advice, fmt.Sprintf("Expect messages to %s to be relayed: neither side can dial the other.", names(relayed)))
	case len(punched) > 0:
		advice = append(advice, fmt.Sprintf("The path to %s needs a hole punch: neither side can dial the other. "+
			"This side allows one, and `phx ping` shows whether the other does. If not, messages are relayed.", names(punched)))
	default:
		advice = append(advice, "Every path is direct. There is nothing to open.")
	}
	if indirect := slices.Concat(relayed, punched); len(indirect) > 0 {
		advice = append(advice, "For a direct path, any one of these is enough:")
		for _, remedy := range r.remedies(indirect) {
			advice = append(advice, "- "+remedy)
		}
	}
	if slow := r.where(func(m Member) bool { return m.Path == Direct && !m.uses(link.TCP) }); len(slow) > 0 {
		advice = append(advice, fmt.Sprintf("Only UDP passes to %s. That works, but TCP is several times faster: open the same port for TCP.", names(slow)))
	}
	return advice
}

// remedies lists the ways to get a direct path to members that have none.
func (r Report) remedies(indirect []Member) []string {
	port := strconv.Itoa(int(r.Port))
	advertise := "`--advertise " + net.JoinHostPort(r.Outside, port) + "`"
	var here string
	switch {
	case r.Forwarded:
		here = fmt.Sprintf("The NAT already forwards port %s to this machine. Start the node here with %s.", port, advertise)
	case r.Outside != "":
		here = fmt.Sprintf("Have the NAT at %s forward TCP port %s to this machine, and start the node here with %s.", r.Outside, port, advertise)
	case len(r.where(func(m Member) bool { return len(m.In) > 0 })) > 0:
		here = fmt.Sprintf("Others can dial this machine already. Let %s connect to it too, on TCP port %s: a firewall or a missing route is in the way.", names(indirect), port)
	case r.NAT == Untested:
		here = fmt.Sprintf("Open TCP port %s to this machine in its firewall. Behind a NAT, also forward the port and `--advertise` the outside address.", port)
	default:
		here = fmt.Sprintf("Open TCP port %s to this machine in its firewall.", port)
	}

	there := "Open the TCP port of each of those members to this machine: `phx doctor` there says how."
	if m := indirect[0]; len(indirect) == 1 {
		there = fmt.Sprintf("Open the TCP port of %s (%s) to this machine: `phx doctor` there says how.", m.Name, strings.Join(m.Addrs, ", "))
	}
	if r.NAT == Untested {
		return []string{here, there, "Let UDP and its replies through on both sides, and to one member that both reach, so that a hole can be punched."}
	}
	return []string{here, there}
}

func (r Report) where(keep func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return !keep(m) })
}

// names lists at least one member, as in "a, b and c".
func names(members []Member) string {
	var list []string
	for _, m := range members {
		list = append(list, m.Name)
	}
	if len(list) > maxNames {
		list = append(list[:maxNames-1], fmt.Sprint(len(list)-maxNames+1, " others"))
	}
	return english.WordSeries(list, "and")
}
