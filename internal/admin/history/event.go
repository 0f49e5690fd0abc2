package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"time"
	"unicode"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Kind is what has happened.
type Kind string

// The kinds of event.
const (
	Joined   Kind = "joined"
	Left     Kind = "left"
	Failed   Kind = "failed"
	Returned Kind = "returned" // a node that was taken for failed is a member again

	JobStarted   Kind = "job_started"
	JobTakenOver Kind = "job_taken_over" // a detached job has a new driver
	JobSucceeded Kind = "job_succeeded"
	JobFailed    Kind = "job_failed"
	JobCanceled  Kind = "job_canceled"
)

func (k Kind) ofNode() bool { return k == Joined || k == Left || k == Failed || k == Returned }

func (k Kind) ofJob() bool { return k == JobStarted || k == JobTakenOver || k.EndsJob() }

// EndsJob reports whether k is one of a job's outcomes.
func (k Kind) EndsJob() bool { return k == JobSucceeded || k == JobFailed || k == JobCanceled }

// Event is something that has happened to a node or a job.
type Event struct {
	Kind Kind `cbor:"1,keyasint"`
	// Node and Name are the node that it has happened to, or the job's driver.
	Node peer.ID `cbor:"2,keyasint"`
	Name string  `cbor:"3,keyasint"`
	// Job is zero for the event of a node.
	Job   Job    `cbor:"4,keyasint,omitzero"`
	Cause string `cbor:"5,keyasint,omitempty"`
	// FailedCheck is set for a job that has failed because its result is wrong.
	FailedCheck bool `cbor:"6,keyasint,omitempty"`
	// Round tells apart the events that can happen more than once. It counts a node's
	// failures and returns, and is the epoch of a takeover. In the end of a detached job,
	// it counts the corrections.
	Round uint64 `cbor:"7,keyasint,omitempty"`
	// UnixMicro is when it happened, by the clock of the node that recorded it.
	UnixMicro int64 `cbor:"8,keyasint"`

	// Report is nil if Node has recorded the event itself.
	Report *Report `cbor:"9,keyasint,omitempty"`
	// Renewed is how long after the event it was last recorded again. That keeps the start
	// of a long job from being pushed out.
	Renewed time.Duration `cbor:"10,keyasint,omitempty"`
}

// Report says how an event is known that one node has recorded about another.
type Report struct {
	_  struct{} `cbor:",toarray"`
	By peer.ID
	// Reach is how many nodes were on the reporter's side. After a partition, the reports
	// of the smaller side are withdrawn.
	Reach uint32
	// Revision rises when the report is withdrawn, and when it is made again.
	Revision  uint32
	Withdrawn bool
}

func (e Event) withdrawn() bool { return e.Report != nil && e.Report.Withdrawn }

// key is the same for all accounts of one event.
type key struct {
	kind  Kind
	node  peer.ID
	job   string
	round uint64
}

// endKey is the key of a job's end, whatever the outcome.
func endKey(job string) key { return key{kind: JobFailed, job: job} }

func (e Event) key() key {
	switch {
	case e.Kind.EndsJob():
		return endKey(e.Job.ID)
	case e.Kind.ofJob():
		return key{kind: e.Kind, job: e.Job.ID, round: e.Round}
	}
	return key{kind: e.Kind, node: e.Node, round: e.Round}
}

// fingerprint stands for one account of an event, with all its fields.
type fingerprint uint64

func (e Event) fingerprint() fingerprint {
	sum := sha256.Sum256(rpc.Marshal(e))
	return fingerprint(binary.LittleEndian.Uint64(sum[:]))
}

// replaces reports whether e counts in place of another account of the same event. All
// nodes agree on that, so they keep the same account in whatever order they hear them.
func (e Event) replaces(other Event) bool {
	if e.Round != other.Round {
		return e.Round > other.Round
	}
	if (e.Report == nil) != (other.Report == nil) {
		return e.Report == nil
	}
	mine, theirs := cmp.Or(e.Report, &Report{}), cmp.Or(other.Report, &Report{})
	return cmp.Or(
		cmp.Compare(mine.Revision, theirs.Revision), cmp.Compare(mine.Reach, theirs.Reach), cmp.Compare(e.Renewed, other.Renewed),
		cmp.Compare(other.UnixMicro, e.UnixMicro), cmp.Compare(e.fingerprint(), other.fingerprint()),
	) > 0
}

// These bound the text in an event, in bytes.
const (
	maxName  = 128
	maxCause = 500
)

// cleaned returns e with its text bounded, and fit for other people's terminals.
func (e Event) cleaned() Event {
	for _, name := range []*string{&e.Name, &e.Job.ID, &e.Job.App, &e.Job.User} {
		*name = shortLine(*name, maxName)
	}
	e.Cause = shortLine(e.Cause, maxCause)
	return e
}

// valid reports whether a node could have recorded e.
func (e Event) valid() bool {
	return (e.Kind.ofNode() && e.Job == Job{} || e.Kind.ofJob() && e.Job.ID != "") && e.Renewed >= 0 && e == e.cleaned()
}

// OneLine replaces what would break a line, or steer a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(text, "\n", "; "))
}

// shortLine is [OneLine] in at most limit bytes.
func shortLine(text string, limit int) string {
	if text = OneLine(text); len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return text
}

// Dated is an event and its time, by the clock of the process that holds it.
type Dated struct {
	Event
	Time time.Time
}

// Aged is an event on its way to another process, whose clock may differ.
type Aged struct {
	_     struct{} `cbor:",toarray"`
	Event Event
	Age   time.Duration
}

// maxSkew is by how much a recorder's clock may differ from ours and still be believed.
const maxSkew = time.Minute

// dated places the event on the clock that reads now. It takes the recorder's time if the
// age bears that out, as it is exact and the same for all. The age lacks the time in transit.
func (a Aged) dated(now time.Time) Dated {
	age := max(a.Age, 0)
	if stamped := now.Sub(time.UnixMicro(a.Event.UnixMicro)); stamped > age-maxSkew && stamped-maxSkew < age {
		age = stamped
	}
	return Dated{a.Event, now.Add(-age)}
}

func (d Dated) aged(now time.Time) Aged { return Aged{Event: d.Event, Age: now.Sub(d.Time)} }
