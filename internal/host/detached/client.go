package detached

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var service = rpc.Service[request, reply]{Name: "detached"}

// lookTimeout bounds the wait for a member to say what it knows of a job.
const lookTimeout = 20 * time.Second

// Errors to be tested with [errors.Is].
var (
	// ErrUnknown reports that no member has a record of the job.
	ErrUnknown = errors.New("no member has a record of the job")
	// ErrLost reports that the job's member has gone without giving its outcome.
	ErrLost = errors.New("the job's outcome is lost")
)

// Spec is a job to start.
type Spec struct {
	Job string
	// Args are those of phx, from "run" on.
	Args []string
	// Builds are the binaries of a shipped program, which the caller offers.
	Builds []distribution.Blob
}

// request is the one message to a member. It has Start, Keep or Job.
type request struct {
	Start *Spec
	Keep  *Record
	// Job is the one to read, without the log up to the revision After.
	Job    string
	After  int64
	Follow bool
}

type reply struct {
	Error  string
	Record *Record
	// Running is set if the job runs on this very member.
	Running bool
}

// converse passes a member's replies to got, for as long as that wants more.
func converse(ctx context.Context, streams *rpc.Endpoint, to peer.ID, req request, got func(reply) (more bool)) error {
	ch, err := service.Open(ctx, streams, to)
	if err != nil {
		return err
	}
	defer ch.Close()
	defer context.AfterFunc(ctx, ch.Close)()
	ch.Send(req)
	for {
		switch r, err := ch.Receive(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case r.Error != "":
			return errors.New(r.Error)
		case !got(r):
			return nil
		}
	}
}

func ask(ctx context.Context, streams *rpc.Endpoint, to peer.ID, req request) (answer reply, err error) {
	err = converse(ctx, streams, to, req, func(r reply) bool { answer = r; return false })
	return answer, err
}

// Start has a member run a job, and returns once the cluster lists it. If the job
// fails before that, it returns the record.
func Start(ctx context.Context, streams *rpc.Endpoint, member peer.ID, spec Spec) (failed *Record, err error) {
	r, err := ask(ctx, streams, member, request{Start: &spec})
	return r.Record, err
}

// Read passes a job's log to show, and returns the rest of its record. With follow
// it goes on until the job has ended. The record also comes with [ErrLost].
//
// roll has members to ask beside the node's own. One that is out of reach for a
// moment may have the only record, so it is waited for.
func Read(ctx context.Context, net *routing.Overlay, known *discovery.Membership, roll []discovery.Member, job string, follow bool, show func(Entry) error) (Record, error) {
	var last Record
	for {
		holder, err := find(ctx, net, known, roll, job)
		if errors.Is(err, ErrUnknown) && last.Job != "" {
			return last, ErrLost
		} else if err != nil {
			return last, err
		}
		var running bool
		var showErr error
		err = converse(ctx, net.RPC(), holder, request{Job: job, After: last.Revision, Follow: follow}, func(r reply) bool {
			if r.Record == nil {
				showErr = ErrUnknown // it has just been pruned
				return false
			}
			for _, e := range r.Record.Log {
				if showErr = show(e); showErr != nil {
					return false
				}
			}
			last, running = *r.Record, r.Running
			return follow && running
		})
		switch {
		case errors.Is(err, rpc.ErrGone): // others may have its copies
		case err != nil || showErr != nil:
			return last, errors.Join(err, showErr)
		case last.Outcome == nil && !running:
			return last, ErrLost
		default:
			return last, nil
		}
	}
}

// find asks all hosts, and returns the one that runs the job or knows its
// outcome, or else the one with the newest copy.
func find(ctx context.Context, net *routing.Overlay, known *discovery.Membership, roll []discovery.Member, job string) (holder peer.ID, _ error) {
	look, found := context.WithTimeout(ctx, lookTimeout)
	defer found()
	var (
		asking   sync.WaitGroup
		mu       sync.Mutex
		best     int64
		troubles []string
	)
	inquire := func(m discovery.Member) {
		r, err := ask(look, net.RPC(), m.ID, request{Job: job, After: math.MaxInt64})
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			troubles = append(troubles, m.Name+" does not answer")
		case err != nil && !errors.Is(err, rpc.ErrGone):
			troubles = append(troubles, fmt.Sprintf("on %s, %v", m.Name, err))
		case r.Record == nil:
		case r.Running || r.Record.Outcome != nil:
			holder, best = m.ID, math.MaxInt64
			found()
		case r.Record.Revision > best:
			holder, best = m.ID, r.Record.Revision
		}
	}
	// Those out of reach come second: the node's leave would wait for a question to a dead one.
	asked := map[peer.ID]bool{}
	for _, members := range [][]discovery.Member{known.Members(), roll} {
		for _, m := range members {
			if m.Role == discovery.Host && !asked[m.ID] && look.Err() == nil {
				asked[m.ID] = true
				asking.Go(func() { inquire(m) })
			}
		}
		asking.Wait()
	}
	switch {
	case ctx.Err() != nil:
		return holder, ctx.Err()
	case best > 0:
		return holder, nil
	case len(troubles) > 0:
		return holder, fmt.Errorf("found no record of job %s, but %s", job, strings.Join(troubles, "; "))
	}
	return holder, ErrUnknown
}
