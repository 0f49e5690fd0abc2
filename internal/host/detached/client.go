package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var (
	// startService is a stream, so that the member notices a caller that has gone.
	startService = rpc.Service[Spec, rpc.None, reply]{Name: "detached/start"}
	readService  = rpc.Service[query, rpc.None, reply]{Name: "detached/read"}
	// lookUpMethod returns the revision of a member's record of a job, or 0 if it has none.
	lookUpMethod = rpc.Method[string, int64]{Name: "detached/look-up"}
	saveMethod   = rpc.Method[Record, rpc.None]{Name: "detached/save"}
)

const (
	// newest is the answer to a look-up if the member runs the job or has its outcome.
	newest = math.MaxInt64
	// lookUpTimeout bounds the wait for the answers.
	lookUpTimeout = 20 * time.Second
)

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

// query asks for a job's record, without the log up to the revision After. With Follow,
// there is another reply for each change.
type query struct {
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

// ask sends a request, and passes the replies to handle for as long as that wants more.
func ask[Request any](ctx context.Context, service rpc.Service[Request, rpc.None, reply], e *rpc.Endpoint, to peer.ID, req Request, handle func(reply) (more bool, err error)) error {
	member, err := service.Open(ctx, e, to, req)
	if err != nil {
		return err
	}
	defer member.Close()
	defer context.AfterFunc(ctx, member.Close)()
	for {
		r, err := member.Receive()
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		} else if r.Error != "" {
			return errors.New(r.Error)
		}
		if more, err := handle(r); !more {
			return err
		}
	}
}

// Start has a member run a job, and returns once the cluster lists it. If the job
// fails before that, it returns the record.
func Start(ctx context.Context, e *rpc.Endpoint, member peer.ID, spec Spec) (failed *Record, err error) {
	err = ask(ctx, startService, e, member, spec, func(r reply) (bool, error) {
		failed = r.Record
		return false, nil
	})
	return failed, err
}

// Read passes a job's log to show, and returns the rest of its record. With follow
// it goes on until the job has ended. The record also comes with [ErrLost].
//
// others are members to ask beside those that n knows. One that is out of reach for a
// moment may have the only record, so it is waited for.
func Read(ctx context.Context, n *node.Node, others []discovery.Member, job string, follow bool, show func(Entry) error) (last Record, _ error) {
	for {
		member, err := find(ctx, n, others, job)
		if errors.Is(err, ErrUnknown) && last.Job != "" {
			return last, ErrLost
		} else if err != nil {
			return last, err
		}
		err = ask(ctx, readService, n.Net().RPC(), member, query{job, last.Revision, follow}, func(r reply) (bool, error) {
			if r.Record == nil {
				return false, ErrUnknown // it has just been pruned
			}
			for _, e := range r.Record.Log {
				if err := show(e); err != nil {
					return false, err
				}
			}
			if last = *r.Record; last.Outcome == nil && !r.Running {
				return false, ErrLost
			}
			return follow && r.Running, nil
		})
		if !errors.Is(err, rpc.ErrGone) { // if it has gone, others may have copies
			return last, err
		}
	}
}

// find asks all hosts, and returns the one with the newest record of a job.
func find(ctx context.Context, n *node.Node, others []discovery.Member, job string) (member peer.ID, _ error) {
	search, endSearch := context.WithTimeout(ctx, lookUpTimeout)
	defer endSearch()
	var (
		asking   sync.WaitGroup
		mu       sync.Mutex
		best     int64
		failures []string
	)
	lookUp := func(m discovery.Member) {
		revision, err := lookUpMethod.Call(search, n.Net().RPC(), m.ID, job)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			failures = append(failures, m.Name+" does not answer")
		case err != nil && !errors.Is(err, rpc.ErrGone):
			failures = append(failures, fmt.Sprintf("on %s, %v", m.Name, err))
		case revision > best:
			if member, best = m.ID, revision; best == newest {
				endSearch()
			}
		}
	}
	// Those out of reach come second: the node's leave would wait for a question to a dead one.
	asked := map[peer.ID]bool{}
	for _, members := range [][]discovery.Member{n.Membership().Members(), others} {
		for _, m := range members {
			if m.Role == discovery.Host && !asked[m.ID] && search.Err() == nil {
				asked[m.ID] = true
				asking.Go(func() { lookUp(m) })
			}
		}
		asking.Wait()
	}
	switch {
	case ctx.Err() != nil || best > 0:
		return member, ctx.Err()
	case len(failures) > 0:
		return member, fmt.Errorf("found no record of job %s, but %s", job, strings.Join(failures, "; "))
	}
	return member, ErrUnknown
}
