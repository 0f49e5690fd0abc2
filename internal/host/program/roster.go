package program

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
	// starting begins the verdict on a job that has all the members it needs.
	starting = "the program to start on "
)

// roster is the members' part in a job. It has no lock or clock.
type roster struct {
	seats map[peer.ID]*seat
	// choosy is set if the job has a --where, and unmatched once that has ruled a member out.
	choosy, unmatched bool
	enoughAt          time.Time // when the job could first have begun
	// veterans are the members that have run a process, in order of arrival.
	veterans []cell.NodeReport
}

// seat is one member's part.
type seat struct {
	name    string
	present bool
	// A seat that is neither out nor has a process is getting one.
	out     bool
	refusal string // why it is out, unless its member has left
	process string // its ID as a member
	veteran int    // its place among the veterans, from 1
	crashes []time.Time
}

// running returns the IDs of the processes.
func (r *roster) running() (ids []string) {
	for _, s := range r.seats {
		if s.process != "" {
			ids = append(ids, s.process)
		}
	}
	return ids
}

// verdict says what the job must wait for before it begins. With nothing to wait
// for, an error says that it never can.
func (r *roster) verdict(now time.Time, firstWorks bool, minNodes int) (waiting string, err error) {
	running, coming := len(r.running()), 0
	if firstWorks {
		running++
	}
	var refusals []refusal
	for _, s := range r.seats {
		switch {
		case s.refusal != "":
			refusals = append(refusals, refusal{s.name, s.refusal})
		case s.present && !s.out && s.process == "":
			coming++
		}
	}
	missing := max(1, minNodes) - running
	if missing <= 0 && r.enoughAt.IsZero() {
		r.enoughAt = now
	}
	switch nobody := running+coming == 0; {
	case missing <= 0 && (coming == 0 || now.Sub(r.enoughAt) >= stragglerWait):
		return "", nil
	case nobody && len(refusals) > 0:
		return "", nobodyError(refusals)
	case nobody && r.unmatched && minNodes == 0:
		return "", errors.New("no member with workers matches --where: `phx status` lists their labels, and --min-nodes waits for one")
	case missing <= coming:
		return starting + count(coming, "node"), nil
	case r.choosy:
		return count(missing-coming, "more node") + " with workers and the labels of --where", nil
	}
	return count(missing-coming, "more node") + " with workers", nil
}

func (r *roster) joined(s *seat, process string) {
	if s.process = process; s.veteran == 0 {
		r.veterans = append(r.veterans, cell.NodeReport{Name: s.name})
		s.veteran = len(r.veterans)
	}
	r.note(s, false, false)
}

// note records how a seat's process has gone.
func (r *roster) note(s *seat, left, failed bool) {
	if s.veteran > 0 {
		n := &r.veterans[s.veteran-1]
		n.Left, n.Failed = left, failed
	}
}

// crashed reports whether that was once too often.
func (s *seat) crashed(now time.Time) bool {
	s.crashes = append(slices.DeleteFunc(s.crashes, func(at time.Time) bool { return now.Sub(at) > crashWindow }), now)
	return len(s.crashes) >= maxCrashes
}

type refusal struct{ name, why string }

// nobodyError gives each reason once, with the first few that have it.
func nobodyError(refusals []refusal) error {
	const maxNames = 3
	names := map[string][]string{}
	for _, r := range refusals {
		names[r.why] = append(names[r.why], r.name)
	}
	var reasons []string
	for why, who := range names {
		if slices.Sort(who); len(who) > maxNames {
			who = append(who[:maxNames], fmt.Sprint(len(who)-maxNames, " more"))
		}
		reasons = append(reasons, fmt.Sprintf("%s (%s)", strings.Join(who, ", "), why))
	}
	slices.Sort(reasons)
	return fmt.Errorf("no member can run the program: %s", strings.Join(reasons, "; "))
}
