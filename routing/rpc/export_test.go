package rpc

const (
	WindowBytes = windowBytes
	MaxStreams  = maxStreams
)

// OpenStreams counts those that the endpoint, or yamux, still keeps.
func (e *Endpoint) OpenStreams() (n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.sessions {
		n += len(s.conns) + s.mux.NumStreams()
	}
	return n
}
