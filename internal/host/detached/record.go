// Package detached runs jobs that outlive the command that started them.
//
// A member runs its own executable as the job's `phx run`, and keeps a [Record]
// of what that prints and how it ends. It saves the record on its disk and on
// those of two other members. A reader asks all members, and takes the newest.
//
// client.go is the caller's side, and server.go the member's. job.go runs the job's
// process, and has that process's side too. store.go has the records on one disk, and
// replicate.go copies them to others.
package detached

import (
	"bytes"
	"encoding/json"
)

const (
	// logBytes is how much of each of a job's two outputs is kept.
	logBytes = 2 << 20
	// partialLogBytes is how much other members get of each while the job runs.
	partialLogBytes = 64 << 10
	// entryCost is what an entry counts beyond its text.
	entryCost = 64
)

// Record is what is known of a job.
type Record struct {
	Format int    `json:"format"`
	Job    string `json:"job"`
	// Member is the name of the one that the job was detached on.
	Member string `json:"member"`
	// Revision rises with every change.
	Revision int64 `json:"revision"`
	// Log is the latest output, in the order of its revisions.
	Log []Entry `json:"log"`
	// Outcome is nil until the job has ended.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Entry is one write to standard output or standard error.
type Entry struct {
	Revision int64 `json:"revision"`
	Stderr   bool  `json:"stderr,omitempty"`
	// Offset counts the bytes before it in the same output, and so shows a gap.
	Offset int64  `json:"offset"`
	Text   []byte `json:"text"`
}

// Outcome is how a job's `phx run` has ended.
type Outcome struct {
	Code  int    `json:"code"`
	Error string `json:"error,omitempty"`
	// Text and JSON are its result in both forms, if it has one.
	Text string          `json:"text,omitempty"`
	JSON json.RawMessage `json:"json,omitempty"`
}

// tail is the end of one output.
type tail struct {
	entries []Entry
	cost    int
	written int64
}

func (t *tail) add(revision int64, stderr bool, text []byte) {
	t.entries = append(t.entries, Entry{revision, stderr, t.written, bytes.Clone(text)})
	t.written += int64(len(text))
	for t.cost += len(text) + entryCost; t.cost > logBytes; {
		t.cost -= len(t.entries[0].Text) + entryCost
		t.entries[0], t.entries = Entry{}, t.entries[1:]
	}
}

// since returns the newest entries after a revision that fit in limit. The slice is the tail's.
func (t *tail) since(revision int64, limit int) []Entry {
	i := len(t.entries)
	for ; i > 0 && t.entries[i-1].Revision > revision; i-- {
		if limit -= len(t.entries[i-1].Text) + entryCost; limit < 0 {
			break
		}
	}
	return t.entries[i:]
}
