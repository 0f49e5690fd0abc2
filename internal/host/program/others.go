package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	restartPause = 250 * time.Millisecond
	// tailBytes of a process's stderr are kept, to tell why it crashed.
	tailBytes = 4 << 10
	// notServed is the refusal of a member that is itself a command at work.
	notServed = "it does not lend its machine"
)

// lends reports whether a member is one to ask for a process.
func lends(m discovery.Member) bool {
	present := m.State == discovery.Alive || m.State == discovery.Suspect
	return present && m.Workers > 0 && (m.Role == discovery.Host || m.Role == discovery.Guest)
}

func (d *driver) memberChanged(m discovery.Member) {
	d.update(func() {
		switch s := d.roster.seats[m.ID]; {
		case s != nil:
			if s.present = lends(m); s.out && !s.present {
				delete(d.roster.seats, m.ID)
			}
		case !lends(m) || m.ID == d.first.host || d.ctx.Err() != nil:
		case !m.Matches(d.Where):
			d.roster.unmatched = true
		default:
			s = &seat{name: m.Name, present: true}
			d.roster.seats[m.ID] = s
			d.seating.Go(func() { d.keep(m, s) })
		}
	})
}

// keep has a process run on a member, for as long as it can and the job lasts.
func (d *driver) keep(m discovery.Member, s *seat) {
	for {
		var stderr tail
		out, err := d.runOther(m, s, &stderr)
		if err == nil {
			d.noteExit(s.process)
		}
		if d.ctx.Err() != nil {
			return
		}
		if news := d.settle(s, out, err, &stderr); news != "" {
			d.tell(news)
		}
		if !s.out {
			select {
			case <-time.After(restartPause):
			case <-d.ctx.Done():
				return
			}
		}
		again := false
		d.update(func() {
			if again = s.present && !s.out; !s.present && d.roster.seats[m.ID] == s {
				delete(d.roster.seats, m.ID)
			}
		})
		if !again {
			return
		}
	}
}

// settle decides what follows from the end of a process, and returns what the user should know.
func (d *driver) settle(s *seat, out outcome, err error, stderr *tail) (news string) {
	d.update(func() {
		s.process = ""
		d.roster.note(s, out.Left, err != nil || !out.Left && out.Exit.Code != 0)
		switch {
		case err != nil: // the member may be only cut off
		case out.Left, out.Refusal == notServed:
			s.out = true
		case out.Refusal != "":
			s.out, s.refusal = true, out.Refusal
			news = fmt.Sprintf("%s sits this job out: %s", s.name, out.Refusal)
		case out.Exit.Code == 0:
			s.out, s.refusal = true, "its process has exited"
			news = fmt.Sprintf("the process on %s has exited, and the job goes on without it", s.name)
		case s.crashed(time.Now()):
			d.end(fmt.Errorf("%s keeps crashing on %s, %d times now (%v)%s", d.Name, s.name, maxCrashes, out.Exit, stderr.quote()))
		default:
			news = fmt.Sprintf("the process on %s has crashed (%v), and starts again", s.name, out.Exit)
		}
	})
	return news
}

func (d *driver) runOther(m discovery.Member, s *seat, last *tail) (outcome, error) {
	stdout, stderr := child.NewLines(d.Labelled, m.Name+": "), child.NewLines(d.News, m.Name+": ")
	defer stdout.Close()
	defer stderr.Close()
	complaints := io.MultiWriter(last, stderr)

	orders, exited := make(chan parentconn.Order, 1), make(chan struct{})
	var ending sync.WaitGroup
	ending.Go(func() {
		select {
		case <-d.over:
			orders <- parentconn.Order{Kind: parentconn.End}
		case <-exited:
		}
	})
	defer ending.Wait()
	defer close(exited)

	return d.ask(m, task{}, orders, stdout, complaints, func(r parentconn.Report) {
		switch {
		case r.Kind == parentconn.Joined:
			d.update(func() { d.roster.joined(s, r.Member) })
		case r.Kind == parentconn.Returned && r.Failure != nil && d.ctx.Err() == nil:
			fmt.Fprintln(complaints, r.Failure.Text)
		}
	})
}

// ask has a member run one process. An error means that its outcome is not known.
func (d *driver) ask(m discovery.Member, t task, orders <-chan parentconn.Order, stdout, stderr io.Writer, hear func(parentconn.Report)) (_ outcome, err error) {
	t.Job, t.Args = d.ID, d.argv()
	if t.Binary, err = d.binary(m.Platform); err != nil {
		return outcome{Refusal: err.Error()}, nil
	}
	member, err := service.Open(d.ctx, d.node.Net.RPC(), m.ID)
	if errors.Is(err, rpc.ErrNoService) {
		return outcome{Refusal: notServed}, nil
	} else if err != nil {
		return outcome{}, err
	}
	var ordering sync.WaitGroup
	defer ordering.Wait()
	defer member.Close()
	defer context.AfterFunc(d.Abort, func() { member.Close() })()
	member.Send(request{Task: &t})
	ordering.Go(func() {
		for {
			select {
			case order := <-orders:
				member.Send(request{Order: order})
			case <-member.Conn.Done():
				return
			}
		}
	})
	for {
		// The job's writers deal with their own failures.
		switch n, err := member.Receive(); {
		case err != nil:
			return outcome{}, err
		case n.Outcome != nil:
			return *n.Outcome, nil
		case n.Report != nil:
			hear(*n.Report)
		case n.Stdout != nil:
			_, _ = stdout.Write(n.Stdout)
		case n.Stderr != nil:
			_, _ = stderr.Write(n.Stderr)
		}
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	text []byte
	cut  bool
}

func (t *tail) Write(b []byte) (int, error) {
	t.text = append(t.text, b...)
	if excess := len(t.text) - tailBytes; excess > 0 {
		t.text, t.cut = t.text[:copy(t.text, t.text[excess:])], true
	}
	return len(b), nil
}

// quote continues a sentence with the whole lines that are kept.
func (t *tail) quote() string {
	text := bytes.TrimSpace(t.text)
	if _, rest, found := bytes.Cut(text, []byte("\n")); found && t.cut {
		text = rest
	}
	switch {
	case len(text) == 0:
		return ""
	case !bytes.Contains(text, []byte("\n")):
		return ": " + string(text)
	}
	return ". Its stderr ends with:\n" + string(text)
}
