package space

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
)

// shownItems bounds the tags and intervals that are noted of a call.
const shownItems = 16

// op is a method of the app's that can wait.
type op uint8

const (
	opSend op = iota + 1
	opRecv
	opAssume
	opRelease
	opFlush
	opTransfer
)

var opNames = [...]string{"", "Send", "Recv", "Assume", "Release", "Flush", "Transfer"}

// appCall describes a call that may have to wait. It stays on its caller's stack.
type appCall struct {
	op    op
	match *delivery.Match
	since int64 // when it first slept, in nanoseconds of Unix time
}

// sleepers is the calls that sleep in a process. A call is noted only once spinning
// has been in vain, and in a slot that is used again, so that it allocates nothing.
type sleepers []sleeper

type sleeper struct {
	op    op // 0 in a free slot
	match delivery.Match
	// anyFrom and anyTo tell a field that is not set from an empty one, which its copy does not.
	anyFrom, anyTo bool
	since          int64
}

// enter copies c into a slot, which the caller is to leave.
func (s *sleepers) enter(c *appCall) (slot int) {
	if c.since == 0 {
		c.since = time.Now().UnixNano()
	}
	if slot = slices.IndexFunc(*s, func(other sleeper) bool { return other.op == 0 }); slot < 0 {
		slot, *s = len(*s), append(*s, sleeper{})
	}
	(*s)[slot].op, (*s)[slot].since = c.op, c.since
	(*s)[slot].anyFrom, (*s)[slot].anyTo = c.match.From == nil, c.match.To == nil
	m := &(*s)[slot].match
	m.From, m.To, m.Tags = copyFew(m.From, c.match.From), copyFew(m.To, c.match.To), copyFew(m.Tags, c.match.Tags)
	return slot
}

func (s *sleepers) leave(slot int) { (*s)[slot].op = 0 }

func copyFew[S ~[]E, E int | interval.Span](room, items S) S {
	return append(room[:0], items[:min(len(items), shownItems)]...)
}

func (s *sleepers) calls() (calls []inspect.Call) {
	text := func(ids interval.Set, all bool) string {
		if all {
			return ""
		}
		return ids.String()
	}
	for _, c := range *s {
		if c.op != 0 {
			calls = append(calls, inspect.Call{
				Op: opNames[c.op], From: text(c.match.From, c.anyFrom), To: text(c.match.To, c.anyTo), Tags: slices.Clone(c.match.Tags),
				AgeSeconds: max(time.Since(time.Unix(0, c.since)).Seconds(), 0),
			})
		}
	}
	return calls
}
