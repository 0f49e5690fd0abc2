package space

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
)

func (s *process) sendFrame(to ownership.Endpoint, head, body []byte) {
	s.scratch = append(appendHead(s.scratch[:0], kindProcess, to.Port, s.port), head...)
	if !s.posting {
		s.host.send(to.Node, s.scratch, body)
	} else if s.posting = false; !s.host.gone.Hold(to.Node, s.scratch, body) {
		s.errand = s.host.net.Post(to.Node, routing.ChannelSpace, s.scratch, body)
	}
}

// whenIn runs f, which keeps size bytes, now or once the process has been
// welcomed. A joiner whose backlog is full gives up, and its node starts another.
func (s *process) whenIn(size int, f func()) {
	switch {
	case s.proc != nil:
		f()
	case s.backlogBytes >= delivery.DefaultLimits.Total:
		s.end()
	default:
		s.backlog = append(s.backlog, f)
		s.backlogBytes += int64(size) + backlogOverhead
	}
}

// receive takes a frame, and reports whether the port is still open.
func (s *process) receive(k kind, from *ownership.Endpoint, r *wire.Reader, body []byte) (open bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false, nil
	}
	if k == kindProcess && s.proc != nil {
		s.receiveFrame(from, r.Rest(), body)
	} else {
		err = s.receiveOther(k, *from, r, body)
	}
	s.step()
	return true, err
}

// receiveOther takes the frames that are about joining, or come before its end.
func (s *process) receiveOther(k kind, from ownership.Endpoint, r *wire.Reader, body []byte) error {
	switch k {
	case kindProcess:
		if !slices.Contains(s.callers, from) {
			s.callers = append(s.callers, from)
		}
		head, from := bytes.Clone(r.Rest()), from
		s.whenIn(len(head)+len(body), func() { s.receiveFrame(&from, head, body) })
	case kindJoin:
		joiner := ownership.Member{Endpoint: from, Name: r.Text(), MailHolder: r.Bool()}
		if r.Done() != nil || len(joiner.Name) > maxName {
			s.sendAbsent(from)
			break
		}
		// If we are too far gone to admit it, our end will tell it so.
		s.joiners = append(s.joiners, from)
		s.whenIn(len(joiner.Name), func() { s.proc.Admit(joiner) })
	case kindWelcome:
		if s.proc != nil {
			return wire.ErrMalformed
		}
		proc, err := delivery.Join(body, delivery.DefaultLimits, s.sendFrame, s.kept)
		if err != nil {
			s.end()
			return err
		}
		s.start(proc)
	case kindAbsent:
		s.loseLocked(func(at ownership.Endpoint) bool { return at == from })
	case kindRecruited:
		s.recruiting.answered(r.Bool())
	default:
		r.Fail()
	}
	return r.Done()
}

func (s *process) receiveFrame(from *ownership.Endpoint, head, body []byte) {
	if err := s.proc.Receive(*from, head, body); err != nil {
		s.host.log.Warn("bad frame in a space", "space", s.name, "node", from.Node.Short(), "error", err)
		s.proc.Lost(func(at ownership.Endpoint) bool { return at == *from })
	}
}
