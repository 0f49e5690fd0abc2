package inspect

import (
	"cmp"
	"slices"
)

// Worker is one node's part in a job on cells.
type Worker struct {
	// Job is that of [Job.ID], so for a program the program's.
	Job string `json:"job"`
	// App and Driver are as in [Job], for when the driver is silent.
	App    string `json:"app"`
	Driver string `json:"driver"`
	// Stuck is set if the worker's lock could not be taken in time.
	Stuck bool `json:"stuck,omitempty"`
	// OfTasks is set in a job of tasks, which has no cells.
	OfTasks bool `json:"of_tasks,omitempty"`
	Cells   int  `json:"cells"`
	// Ready counts the cells that have a message to handle, or the tasks that wait here. Paused, if set, says
	// why none of them may start.
	Ready  int   `json:"ready"`
	Paused Pause `json:"paused,omitempty"`
	// Slowed counts the cells that wait until what they have sent is taken.
	Slowed int `json:"slowed,omitempty"`
	// Running has its handlers and other tasks, the oldest first.
	Running []Task `json:"running,omitempty"`
	Detail
}

// Pause is what a worker's handlers wait for, because too much of what they have sent
// is still queued for it.
type Pause string

// The pauses.
const (
	ForDriver     Pause = "driver"
	ForOthers     Pause = "other nodes"
	ForCheckpoint Pause = "checkpoint"
)

// Task is a run of the app's code.
type Task struct {
	// Number counts from 1 in a job of tasks, where only the age goes with it.
	Number int64 `json:"number,omitempty"`
	// Handler and Priority say which of a cell's methods it is. Both are false for work on a
	// cell's state, such as its encoding for a move. Only a handler has From and Tag.
	Handler  bool   `json:"handler"`
	Priority bool   `json:"priority,omitempty"`
	Cell     uint64 `json:"cell"`
	From     uint64 `json:"from"`
	Tag      int    `json:"tag"`

	AgeSeconds float64 `json:"age_s"`
}

// Space is one process of a space that a program has opened.
type Space struct {
	Name string `json:"name"`
	// Job is the program that has opened it, if phx runs that.
	Job string `json:"job,omitempty"`
	// MailHolder is set if it has no app, and only holds the messages of processes that left.
	MailHolder bool `json:"mail_holder,omitempty"`
	// Waiting completes "waiting for", while it joins or leaves.
	Waiting string `json:"waiting,omitempty"`

	// The rest is for [Query.Job]. Self is its address, and Held the IDs that it holds.
	Self uint64 `json:"self,omitempty"`
	Held string `json:"held,omitempty"`
	// Calls are those that the app is blocked in.
	Calls []Call `json:"calls,omitempty"`
	Detail
}

// Of reports whether the process belongs to a job. The spaces of a program that
// phx does not run go by their own names.
func (s Space) Of(job string) bool { return job != "" && job == cmp.Or(s.Job, s.Name) }

// Call is a call of the app's that waits.
type Call struct {
	// Op is the method's name, such as Recv.
	Op string `json:"op"`
	// From, To and Tags are what it sends or would receive. Empty means any.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	Tags []int  `json:"tags,omitempty"`

	AgeSeconds float64 `json:"age_s"`
}

// Detail is the messages that wait in a process; see [Query.Job].
type Detail struct {
	// Unread have reached their receivers here.
	Unread []Mail `json:"unread,omitempty"`
	// Later have arrived too, and their cells put off these or an earlier one.
	Later []Mail `json:"later,omitempty"`
	// Waits has what cells say that they wait for, up to [MaxWaits].
	Waits []Wait `json:"waits,omitempty"`
	// Unheld were sent from here to IDs of a space that nobody holds.
	Unheld []Mail `json:"unheld,omitempty"`
}

// MaxWaits bounds the cells that one node describes.
const MaxWaits = 1024

// Wait is a rank, or a cell in a collective, that waits. For has the cells that it lacks.
type Wait struct {
	Cell uint64   `json:"cell"`
	Text string   `json:"text"`
	For  []uint64 `json:"for,omitempty"`
}

// Mail sums up the waiting messages that have one tag.
type Mail struct {
	// Tag is [OtherTags] in the sum of the tags beyond [maxTags].
	Tag   int   `json:"tag"`
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
	// From and To are those of one of the messages.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// OtherTags is the tag of the [Mail] for all that have no entry of their own.
const OtherTags = -1

// maxTags bounds the tags that a [Tally] tells apart. A program may use a new one
// for each message.
const maxTags = 16

// Tally sums messages up by tag. The zero Tally is empty.
type Tally struct{ mail []Mail }

// Add counts m, which may stand for several messages.
func (t *Tally) Add(m Mail) {
	i := slices.IndexFunc(t.mail, func(known Mail) bool { return known.Tag == m.Tag })
	switch {
	case i >= 0:
	case len(t.mail) > maxTags:
		i = maxTags
	default:
		if len(t.mail) == maxTags {
			m.Tag = OtherTags
		}
		t.mail = append(t.mail, m)
		return
	}
	t.mail[i].Count += m.Count
	t.mail[i].Bytes += m.Bytes
}

// Mail returns the sums, those of the most messages first.
func (t *Tally) Mail() []Mail {
	return slices.SortedFunc(slices.Values(t.mail), func(a, b Mail) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Tag, b.Tag))
	})
}
