package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// writeTimeout drops a browser that has stopped reading. It reconnects when it wakes.
const writeTimeout = 30 * time.Second

// feed sends the latest state to every browser. A slow one skips states, so
// nothing queues up for it.
type feed struct {
	mu      sync.Mutex
	latest  func() []byte // encodes on the first call; nil before the first state
	changed chan struct{} // nil after the end
}

func newFeed() *feed { return &feed{changed: make(chan struct{})} }

// publish takes over s.
func (f *feed) publish(s state) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = sync.OnceValue(func() []byte {
		data, err := json.Marshal(s)
		if err != nil { // an app's work has overflowed
			data, _ = json.Marshal(state{Lost: err.Error()})
		}
		return data
	})
	close(f.changed)
	f.changed = make(chan struct{})
}

// end has each stream finish once it has sent the latest state.
func (f *feed) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.changed)
	f.changed = nil
}

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method == http.MethodHead {
		return
	}
	fmt.Fprint(w, "retry: 1000\n\n")
	for stream := http.NewResponseController(w); ; {
		f.mu.Lock()
		latest, changed := f.latest, f.changed
		f.mu.Unlock()

		_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout)) // a broken connection fails the flush too
		if latest != nil {
			fmt.Fprintf(w, "data: %s\n\n", latest())
		}
		if stream.Flush() != nil || changed == nil {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
