package record

import (
	"cmp"

	"github.com/phx-grid/phx/routing/peer"
)

// Term is one host's time as a job's leader. A takeover raises the epoch. Two sides of a
// partition may reach the same epoch, and then the leaders' IDs put their terms in order.
type Term struct {
	Epoch  uint64  `json:"epoch"`
	Leader peer.ID `json:"leader"`
}

// Version puts all records of one job in a single order, so that hosts which meet agree
// on the one to keep. The zero Version is before all others, and stands for no record.
type Version struct {
	Delivery Delivery
	Verdict  Verdict
	// EndedNanos is the time of the verdict, if there is one.
	EndedNanos int64
	Term       Term
	Revision   uint64
}

// Verdict is an outcome that holds against any attempt that still runs. A failure is
// none, since it may come only of being on the wrong side of a partition.
type Verdict int

// The verdicts, of which the higher wins.
const (
	NoVerdict Verdict = iota
	Canceled
	Succeeded
)

// Version returns the record's place in the order.
func (r Record) Version() Version {
	v := Version{Delivery: r.Delivery, Term: r.Term, Revision: r.Revision}
	switch o := r.Outcome; {
	case o == nil:
	case o.Code == 0:
		v.Verdict, v.EndedNanos = Succeeded, o.Ended.UnixNano()
	case o.Canceled:
		v.Verdict, v.EndedNanos = Canceled, o.Ended.UnixNano()
	}
	return v
}

// Compare returns a positive number if v is to be kept in place of w. What the user has
// been given comes first, then the result that was finished first, and then the later term.
// Clocks that disagree only change which of two finished results that is.
func (v Version) Compare(w Version) int {
	return cmp.Or(
		cmp.Compare(v.Delivery, w.Delivery),
		cmp.Compare(v.Verdict, w.Verdict),
		cmp.Compare(w.EndedNanos, v.EndedNanos),
		cmp.Compare(v.Term.Epoch, w.Term.Epoch),
		v.Term.Leader.Compare(w.Term.Leader),
		cmp.Compare(v.Revision, w.Revision),
	)
}

// After reports whether v is to be kept in place of w.
func (v Version) After(w Version) bool { return v.Compare(w) > 0 }

// IsZero reports whether v stands for no record.
func (v Version) IsZero() bool { return v == Version{} }
