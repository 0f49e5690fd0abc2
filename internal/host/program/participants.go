package program

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// stragglerWait is how long a job that has enough processes waits for those
	// that are still on their way. Later ones join it as it runs.
	stragglerWait = 5 * time.Second
	// A job fails when one member's process has crashed maxCrashes times within crashWindow.
	maxCrashes  = 3
	crashWindow = 10 * time.Minute
	// starting begins what waitingFor says of a job that has all the members it needs.
	starting = "the program to start on "
)

// participants are the members that take part in a job. It has no lock or clock.
type participants struct {
	byID map[peer.ID]*participant
	// hasWhere is set if the job has a --where, and unmatched once that has ruled a member out.
	hasWhere, unmatched bool
	// waitForRoom has the job wait for other members if none of these can run it.
	waitForRoom bool
	enoughAt    time.Time // when the job could first have begun
	// reports are of the members that have run a process, in the order of their arrival.
	reports []cell.NodeReport
}

// participant is one of them. If it has not dropped out and has no process, one is starting.
type participant struct {
	name    string
	present bool // whether it is still a member
	dropped bool
	refusal string // why it has dropped out, unless it has left
	process string // its process's ID as a member
	report  int    // its place in reports, from 1
	crashes []time.Time
}

// running returns the IDs of the processes.
func (ps *participants) running() (ids []string) {
	for _, p := range ps.byID {
		if p.process != "" {
			ids = append(ids, p.process)
		}
	}
	return ids
}

// waitingFor says what the job must wait for before it begins. With nothing to wait
// for, an error says that it never can.
func (ps *participants) waitingFor(now time.Time, firstWorks bool, minNodes int) (waiting string, err error) {
	running, coming := len(ps.running()), 0
	if firstWorks {
		running++
	}
	refused := refusals{}
	for _, p := range ps.byID {
		switch {
		case p.refusal != "":
			refused.add(p.name, p.refusal)
		case p.present && !p.dropped && p.process == "":
			coming++
		}
	}
	missing := max(1, minNodes) - running
	if missing <= 0 && ps.enoughAt.IsZero() {
		ps.enoughAt = now
	}
	switch nobody := running+coming == 0; {
	case missing <= 0 && (coming == 0 || now.Sub(ps.enoughAt) >= stragglerWait):
		return "", nil
	case nobody && len(refused) > 0 && ps.waitForRoom:
		return refused.waiting(), nil
	case nobody && len(refused) > 0:
		return "", refused.err()
	case nobody && ps.unmatched && minNodes == 0 && !ps.waitForRoom:
		return "", errors.New("no member with workers matches --where: `phx status` lists their labels, and --min-nodes waits for one")
	case missing <= coming:
		return starting + english.Plural(coming, "node", ""), nil
	case ps.hasWhere:
		return english.Plural(missing-coming, "more node", "") + " with workers and the labels of --where", nil
	}
	return english.Plural(missing-coming, "more node", "") + " with workers", nil
}

func (ps *participants) joined(p *participant, process string) {
	if p.process = process; p.report == 0 {
		ps.reports = append(ps.reports, cell.NodeReport{Name: p.name})
		p.report = len(ps.reports)
	}
	ps.noteExit(p, false, false)
}

// noteExit records how a participant's process has gone.
func (ps *participants) noteExit(p *participant, left, failed bool) {
	if p.report > 0 {
		n := &ps.reports[p.report-1]
		n.Left, n.Failed = left, failed
	}
}

// crashed records a crash, and reports whether there have been too many.
func (p *participant) crashed(now time.Time) bool {
	p.crashes = append(slices.DeleteFunc(p.crashes, func(at time.Time) bool { return now.Sub(at) > crashWindow }), now)
	return len(p.crashes) >= maxCrashes
}

// refusals has the names of the members that cannot run the program, by their reason.
type refusals map[string][]string

func (r refusals) add(name, why string) { r[why] = append(r[why], name) }

// err reports that no member can run it.
func (r refusals) err() error { return fmt.Errorf("no member can run the program: %s", r.reasons()) }

// waiting is err for a job that waits instead.
func (r refusals) waiting() string { return "a member that can run the program, unlike " + r.reasons() }

// reasons gives each reason with its first few members.
func (r refusals) reasons() string {
	const maxNames = 3
	var reasons []string
	for why, who := range r {
		if slices.Sort(who); len(who) > maxNames {
			who = append(who[:maxNames], fmt.Sprint(len(who)-maxNames, " more"))
		}
		reasons = append(reasons, fmt.Sprintf("%s (%s)", strings.Join(who, ", "), why))
	}
	slices.Sort(reasons)
	return strings.Join(reasons, "; ")
}
