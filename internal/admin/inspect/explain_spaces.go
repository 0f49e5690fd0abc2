package inspect

import (
	"fmt"
	"slices"
)

// This file has the causes in a program's own spaces.

// waits returns the process's calls that have been blocked for long.
func (s Space) waits() []Call {
	return slices.DeleteFunc(slices.Clone(s.Calls), func(c Call) bool { return c.AgeSeconds < longSeconds })
}

func (s Space) waitsIn(op string) (Call, bool) {
	for _, c := range s.waits() {
		if c.Op == op {
			return c, true
		}
	}
	return Call{}, false
}

func (e *explainer) unheld() {
	for name, s := range e.spaces {
		for _, m := range s.Unheld {
			e.say("In space %q, %s has %s for IDs that nobody holds. They wait until a process assumes those.", s.Name, name, m)
		}
	}
}

// unwanted finds the processes that wait for other messages than those they have.
func (e *explainer) unwanted() {
	for name, s := range e.spaces {
		if c, ok := s.waitsIn("Recv"); ok && len(s.Unread) > 0 {
			e.say("In space %q, %s has been blocked in %s for %s, and leaves unread what does not match: %s.",
				s.Name, name, c, Age(c.AgeSeconds), s.Unread[0])
		}
	}
}

func (e *explainer) fullSends() {
	for name, s := range e.spaces {
		c, ok := s.waitsIn("Send")
		if !ok {
			continue
		}
		var readers []string
		for other, o := range e.spaces {
			if o.Name == s.Name && slices.ContainsFunc(o.Unread, func(m Mail) bool { return slices.Contains(c.Tags, m.Tag) }) {
				readers = append(readers, other)
			}
		}
		sentence := fmt.Sprintf("In space %q, %s has been blocked in %s for %s, because too many of its messages are unread", s.Name, name, c, Age(c.AgeSeconds))
		if len(readers) > 0 {
			sentence += ". Messages with that tag wait on " + list(readers)
		}
		e.say("%s.", sentence)
	}
}

func (e *explainer) otherWaits() {
	for name, s := range e.spaces {
		if s.Waiting != "" {
			e.say("In space %q, %s is waiting for %s.", s.Name, name, s.Waiting)
		}
		for _, c := range s.waits() {
			if c.Op != "Send" && c.Op != "Recv" {
				e.say("In space %q, %s has been blocked in %s for %s.", s.Name, name, c, Age(c.AgeSeconds))
			}
		}
	}
}

// idleProcesses is the standstill of a program without cells.
func (e *explainer) idleProcesses() {
	var waiting, busy []string
	for _, p := range e.Nodes {
		switch {
		case slices.ContainsFunc(p.Spaces, func(s Space) bool { return len(s.waits()) > 0 }):
			waiting = append(waiting, p.Name)
		case len(p.Spaces) == 0 || slices.ContainsFunc(p.Spaces, func(s Space) bool { return !s.MailHolder }):
			busy = append(busy, p.Name)
		}
	}
	switch {
	case len(busy)+len(waiting) == 0:
		e.say("The job has no process yet, or none any more.")
	case len(busy) == 0:
		e.say("Every process is blocked in Recv, and no message is unread: they wait for each other, or for a process that has ended.")
	case len(waiting) == 0:
		e.say("No process has been blocked in a space for long, so the program is at work or waits in its own code. %s", stacksOf(busy[0]))
	default:
		e.say("The program is in its own code on %s, while it is blocked in Recv on %s. %s", list(busy), list(waiting), stacksOf(busy[0]))
	}
}
