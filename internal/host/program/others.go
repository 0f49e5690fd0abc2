package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	restartPause = 250 * time.Millisecond
	// notServed is the refusal of a member that offers no services, such as a `phx run`.
	notServed = "it does not lend its machine"
)

// canHost reports whether a member is one to ask for a process.
func canHost(m discovery.Member) bool {
	present := m.State == discovery.Alive || m.State == discovery.Suspect
	return present && m.Workers > 0 && (m.Role == discovery.Host || m.Role == discovery.Guest)
}

func (d *driver) memberChanged(m discovery.Member) {
	d.mu.Update(func() {
		switch p := d.participants.byID[m.ID]; {
		case p != nil:
			if p.present = canHost(m); p.dropped && !p.present {
				delete(d.participants.byID, m.ID)
			}
		case !canHost(m) || m.ID == d.first.host || d.ctx.Err() != nil:
		case !m.Matches(d.Options.Where):
			d.participants.unmatched = true
		default:
			p = &participant{name: m.Name, present: true}
			d.participants.byID[m.ID] = p
			d.othersRunning.Go(func() { d.keepRunning(m, p) })
		}
	})
}

// keepRunning runs a process on a member, and starts it again after a crash, until the job
// ends or the member drops out.
func (d *driver) keepRunning(m discovery.Member, p *participant) {
	for again := true; again; {
		var stderr child.Tail
		out, err := d.runOther(m, p, &stderr)
		if err == nil {
			d.noteExit(p.process)
		}
		if d.ctx.Err() != nil {
			return
		}
		if message := d.afterExit(p, out, err, &stderr); message != "" {
			d.notify(message)
		}
		if !p.dropped && cond.Sleep(d.ctx, restartPause) != nil {
			return
		}
		d.mu.Update(func() {
			if again = p.present && !p.dropped; !p.present && d.participants.byID[m.ID] == p {
				delete(d.participants.byID, m.ID)
			}
		})
	}
}

// afterExit decides what follows from the end of a process, and returns a message for the
// user, if any.
func (d *driver) afterExit(p *participant, out outcome, err error, stderr *child.Tail) (message string) {
	d.mu.Update(func() {
		p.process = ""
		d.participants.noteExit(p, out.Left, err != nil || !out.Left && out.Exit.Code != 0)
		switch {
		case err != nil: // the member may be only cut off
		case out.Left, out.Refusal == notServed:
			p.dropped = true
		case out.Refusal != "":
			p.dropped, p.refusal = true, out.Refusal
			message = fmt.Sprintf("%s sits this job out: %s", p.name, out.Refusal)
		case out.Exit.Code == 0:
			p.dropped, p.refusal = true, "its process has exited"
			message = fmt.Sprintf("the process on %s has exited, and the job goes on without it", p.name)
		case p.crashed(time.Now()):
			d.end(fmt.Errorf("%s keeps crashing on %s, %d times now (%v)%s", d.Name, p.name, maxCrashes, out.Exit, quote(stderr)))
		default:
			message = fmt.Sprintf("the process on %s has crashed (%v), and starts again", p.name, out.Exit)
		}
	})
	return message
}

func (d *driver) runOther(m discovery.Member, p *participant, tail *child.Tail) (outcome, error) {
	stdout, stderr := child.NewLines(d.Labelled, m.Name+": "), child.NewLines(d.Messages, m.Name+": ")
	defer stdout.Close()
	defer stderr.Close()
	errOut := io.MultiWriter(tail, stderr)

	orders := make(chan parentconn.Order, 1)
	defer context.AfterFunc(d.others, func() { orders <- parentconn.Order{End: true} })()
	spec := processSpec{Options: cell.Options{Priority: d.Options.Priority, NoGang: d.Options.NoGang}}
	return d.ask(m, spec, orders, stdout, errOut, func(r parentconn.Report) {
		switch {
		case r.Joined != "":
			d.mu.Update(func() { d.participants.joined(p, r.Joined) })
		case r.Failure != nil && d.ctx.Err() == nil:
			fmt.Fprintln(errOut, r.Failure.Text)
		}
	})
}

// ask has a member run one process. An error means that its outcome is not known.
func (d *driver) ask(m discovery.Member, spec processSpec, orders <-chan parentconn.Order, stdout, stderr io.Writer, onReport func(parentconn.Report)) (_ outcome, err error) {
	spec.Job, spec.Attempt, spec.Args = d.ID, d.Attempt, d.argv()
	if spec.Binary, err = d.binary(m.Platform); err != nil {
		return outcome{Refusal: err.Error()}, nil
	}
	member, err := service.Open(d.ctx, d.node.Net().RPC(), m.ID, spec)
	if errors.Is(err, rpc.ErrNoService) {
		return outcome{Refusal: notServed}, nil
	} else if err != nil {
		return outcome{}, err
	}
	defer cond.Go(d.Abort, func(ctx context.Context) {
		defer member.Close()
		for {
			select {
			case order := <-orders:
				member.Send(order)
			case <-ctx.Done():
				return
			}
		}
	})()
	for {
		// The job's writers deal with their own failures.
		switch e, err := member.Receive(); {
		case err != nil:
			return outcome{}, err
		case e.Outcome != nil:
			return *e.Outcome, nil
		case e.Report != nil:
			onReport(*e.Report)
		case e.Stdout != nil:
			_, _ = stdout.Write(e.Stdout)
		case e.Stderr != nil:
			_, _ = stderr.Write(e.Stderr)
		}
	}
}

// quote continues a sentence with the end of a process's stderr.
func quote(stderr *child.Tail) string {
	switch text := stderr.String(); {
	case text == "":
		return ""
	case strings.Contains(text, "\n"):
		return ". Its stderr ends with:\n" + text
	default:
		return ": " + text
	}
}
