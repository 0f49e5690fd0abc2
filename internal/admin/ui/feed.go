package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
)

// writeTimeout drops a browser that has stopped reading. It reconnects when it wakes.
const writeTimeout = 30 * time.Second

// feed sends the latest state to every browser. A slow one skips states, so
// nothing queues up for it.
type feed struct {
	cond.Monitor
	latest *encodedState // nil before the first state
}

// encodedState is a state, which is encoded when the first browser wants it.
//
// Jobs that have ended do not change, and can be most of it. So a browser gets them
// only when they are not the same as in the last state that it got.
type encodedState struct {
	whole, abridged func() []byte
	ended           []endedJob
	last            bool // the streams finish after it
}

// endedJob has what can still change: a driver that was given up may come back with another
// outcome, and a job loses its curve in time.
type endedJob struct {
	id      string
	endedAt int64
	samples int
}

func newEncodedState(s state) *encodedState {
	e, short := &encodedState{last: s.EndMessage != ""}, s
	short.Abridged, short.Jobs = true, slices.Clone(s.Jobs)
	for i, j := range s.Jobs {
		if j.Ended {
			e.ended = append(e.ended, endedJob{j.ID, j.EndedAt, len(j.Samples)})
			short.Jobs[i] = job{Job: inspect.Job{ID: j.ID}, Ended: true}
		}
	}
	e.whole, e.abridged = sync.OnceValue(s.encode), sync.OnceValue(short.encode)
	return e
}

// after returns what to send a browser that last got before, which may be nil.
func (e *encodedState) after(before *encodedState) []byte {
	if before != nil && slices.Equal(e.ended, before.ended) {
		return e.abridged()
	}
	return e.whole()
}

func (s state) encode() []byte {
	data, err := json.Marshal(s)
	if err != nil { // an app's work has overflowed
		data, _ = json.Marshal(state{Lost: err.Error()})
	}
	return data
}

// publish takes over s.
func (f *feed) publish(s state) { f.Update(func() { f.latest = newEncodedState(s) }) }

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method == http.MethodHead {
		return
	}
	fmt.Fprint(w, "retry: 1000\n\n")
	var sent, next *encodedState
	for stream := http.NewResponseController(w); stream.Flush() == nil && (sent == nil || !sent.last); sent = next {
		if f.Await(r.Context(), func() bool { next = f.latest; return next != sent }) != nil {
			return
		}
		_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout)) // a broken connection fails the flush too
		fmt.Fprintf(w, "data: %s\n\n", next.after(sent))
	}
}
