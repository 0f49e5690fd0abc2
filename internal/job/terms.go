package job

import (
	"github.com/phx-grid/phx/routing/rpc"
)

// Terms say how a job is to be treated beside others. Its driver sets them, and each
// worker passes them on to its host's arbiter.
type Terms struct {
	// Priority says which job goes first: the higher one.
	Priority int
	// NoGang asks for no common time slices.
	NoGang bool
	Paused bool
	// Queued is set while the job waits for memory that other jobs hold.
	Queued bool
	// Submitted orders the queued jobs of one priority. It is in nanoseconds by the driver's
	// clock. A clock that is wrong changes that order, but all hosts still agree on it.
	Submitted int64
}

// ReadTerms decodes the payload of a frame of [KindTerms].
func ReadTerms(payload []byte) (t Terms, err error) {
	err = rpc.Unmarshal(payload, &t)
	return t, err
}

// Standing is how a job fares on one host, beside the others there.
type Standing struct {
	Paused bool
	// While the job does not get all the cores that it wants, it has Granted of Wanted. Otherwise both are 0.
	Granted, Wanted int
	// Outranked is set if a job of higher priority has any that it wants.
	Outranked bool
	// Ahead counts the jobs that are before it in the queue.
	Ahead int
}

// Terms returns the job's terms.
func (ms *Members) Terms() Terms { return ms.terms }

// SetTerms tells the workers of new terms, and those that come later too.
func (ms *Members) SetTerms(t Terms) {
	if t.Submitted = ms.began.UnixNano(); t == ms.terms {
		return
	}
	ms.terms = t
	for _, m := range ms.All {
		if m.Session != nil {
			ms.sendTerms(m)
		}
	}
}

func (ms *Members) sendTerms(m *Member) {
	ms.SendFrame(DriverPort, m.Endpoint(), KindTerms, rpc.Marshal(ms.terms), nil)
}
