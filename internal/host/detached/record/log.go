package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/crc32"
	"slices"
)

const (
	// logBytes is how much of each of a job's two outputs is kept.
	logBytes = 2 << 20
	// entryCost is what an entry counts beyond its text.
	entryCost = 64
	// maxEntryBytes keeps entries small beside the log, which drops them whole.
	maxEntryBytes = 64 << 10
)

// Entry is a piece of standard output or standard error.
type Entry struct {
	// Revision rises from one entry to the next, over both outputs.
	Revision int64 `json:"revision"`
	Stderr   bool  `json:"stderr,omitempty"`
	// Offset counts the bytes before it in the same output, and so shows a gap.
	Offset int64  `json:"offset"`
	Text   []byte `json:"text"`
	// Sum is the CRC-32 of those earlier bytes, or 0 if it is not known.
	Sum uint32 `json:"sum,omitempty"`
}

// Log is the end of a job's two outputs. A chatty one does not push the other out. The zero Log is empty.
type Log struct {
	revision       int64
	stdout, stderr tail
}

// LogOf returns the log that has the entries.
func LogOf(entries []Entry) *Log {
	l := &Log{}
	for _, e := range entries {
		l.Add(e)
	}
	return l
}

// DecodeLog is the inverse of [Log.Encode].
func DecodeLog(data []byte) (*Log, error) {
	var entries []Entry
	err := json.Unmarshal(data, &entries)
	return LogOf(entries), err
}

// Encode returns the entries as a JSON array.
func (l *Log) Encode() []byte {
	data, _ := json.Marshal(l.Since(0)) // it has only numbers and bytes
	return data
}

// Revision returns that of the last entry.
func (l *Log) Revision() int64 { return l.revision }

// Write adds a copy of text to one of the outputs.
func (l *Log) Write(stderr bool, text []byte) {
	for piece := range slices.Chunk(text, maxEntryBytes) {
		l.Add(Entry{l.revision + 1, stderr, l.Written(stderr), bytes.Clone(piece), l.output(stderr).sum()})
	}
}

// Add adds an entry as it is.
func (l *Log) Add(e Entry) {
	l.revision = e.Revision
	l.output(e.Stderr).add(e)
}

// Written returns the length of one of the outputs, with the part that is no longer kept.
func (l *Log) Written(stderr bool) int64 { return l.output(stderr).written }

// Since returns the entries after a revision, in order.
func (l *Log) Since(revision int64) []Entry {
	entries := slices.Concat(l.stdout.since(revision), l.stderr.since(revision))
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return entries
}

func (l *Log) output(stderr bool) *tail {
	if stderr {
		return &l.stderr
	}
	return &l.stdout
}

// tail is the end of one output.
type tail struct {
	entries []Entry
	cost    int
	written int64
}

func (t *tail) add(e Entry) {
	t.entries, t.written = append(t.entries, e), e.Offset+int64(len(e.Text))
	for t.cost += len(e.Text) + entryCost; t.cost > logBytes && len(t.entries) > 1; {
		t.cost -= len(t.entries[0].Text) + entryCost
		t.entries[0], t.entries = Entry{}, t.entries[1:]
	}
}

// sum returns the [Entry.Sum] of the next entry.
func (t *tail) sum() uint32 {
	if len(t.entries) == 0 {
		return 0
	}
	last := t.entries[len(t.entries)-1]
	if last.Offset > 0 && last.Sum == 0 {
		return 0
	}
	return crc32.Update(last.Sum, crc32.IEEETable, last.Text)
}

func (t *tail) since(revision int64) []Entry {
	i := len(t.entries)
	for i > 0 && t.entries[i-1].Revision > revision {
		i--
	}
	return t.entries[i:]
}

// text returns all that is kept.
func (t *tail) text() (text []byte) {
	for _, e := range t.entries {
		text = append(text, e.Text...)
	}
	return text
}
