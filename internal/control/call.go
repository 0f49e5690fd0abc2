package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/engine"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	// callTimeout bounds the wait for another member, which answers at once.
	callTimeout = 5 * time.Second
	// dialBackTimeout bounds a member's dials for a doctor.
	dialBackTimeout = 10 * time.Second
	// maxCalls bounds the requests that wait for other members.
	maxCalls = 1024
)

var errGone = errors.New("the member has left or failed")

// openCall is a request that waits for its answer.
type openCall struct {
	to    peer.ID
	reply chan<- answer
}

// open begins a call, which the caller must forget. reply is closed if the member goes.
func (s *Server) open(to peer.ID) (id uint64, reply <-chan answer, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.calls) >= maxCalls {
		return 0, nil, errors.New("too many requests are under way: try again")
	}
	answers := make(chan answer, 1)
	s.lastCall++
	s.calls[s.lastCall] = openCall{to, answers}
	return s.lastCall, answers, nil
}

// call has the member to perform req, and returns its answer.
func (s *Server) call(ctx context.Context, to peer.ID, req request) (answer, error) {
	id, reply, err := s.open(to)
	if err != nil {
		return answer{}, err
	}
	defer s.forget(id)

	s.send(to, envelope{Call: id, Request: &req})
	timeout := callTimeout
	if req.Verb == verbDialBack {
		timeout += dialBackTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case ans, ok := <-reply:
		if !ok {
			return answer{}, errGone
		}
		return ans, ans.err()
	case <-ctx.Done():
		return answer{}, fmt.Errorf("%s does not answer", s.nameOf(to))
	}
}

// forget ends a call, and returns where its answer goes if it was still open.
func (s *Server) forget(id uint64) (chan<- answer, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call, ok := s.calls[id]
	delete(s.calls, id)
	return call.reply, ok
}

func (s *Server) send(to peer.ID, e envelope) { s.net.Send(to, overlay.ChannelControl, encode(e), nil) }

// memberChanged lets go of what depends on a member that has gone.
func (s *Server) memberChanged(m discovery.Member) {
	if !gone(m) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.programs, func(_ string, p engine.JobInfo) bool { return p.Driver == m.ID })
	for id, call := range s.calls {
		if call.to == m.ID {
			delete(s.calls, id)
			close(call.reply)
		}
	}
	if m.ID == s.stopper {
		s.leave()
	}
}

func gone(m discovery.Member) bool { return m.State == discovery.Left || m.State == discovery.Failed }

func (s *Server) fromMember(from peer.ID, head, _ []byte) {
	var e envelope
	if json.Unmarshal(head, &e) != nil {
		return // it has no call to answer; the caller times out
	}
	respond := func(ans answer) { s.send(from, envelope{Call: e.Call, Answer: &ans}) }
	switch {
	case e.Request != nil && e.Request.Verb == verbDialBack:
		s.dialBack(e.Request.Endpoint, respond)
	case e.Request != nil && e.Request.Verb == verbProgress:
		// A driver's lock may be held over its disk. If too many wait, the caller times out.
		s.reporting.TryGo(func() error { respond(answer{Job: s.progress(e.Request.Target)}); return nil })
	case e.Request != nil:
		respond(s.perform(from, *e.Request))
	case e.Notice != nil:
		s.note(from, *e.Notice)
	case e.Answer != nil:
		if reply, ok := s.forget(e.Call); ok {
			reply <- *e.Answer
		}
	}
}

func (s *Server) nameOf(id peer.ID) string {
	for _, m := range s.members.Members() {
		if m.ID == id {
			return m.Name
		}
	}
	return id.Short()
}

func (a answer) err() error {
	if a.Error == "" {
		return nil
	}
	return errors.New(a.Error)
}

// encode cannot fail: these types hold only strings, integers and the floats
// that have been made finite.
func encode[T request | answer | envelope | inquiry](v T) []byte {
	data, _ := json.Marshal(v)
	return data
}
