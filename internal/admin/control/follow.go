package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// spareSeeds is how many addresses of other members a Follower keeps.
	spareSeeds = 8
	// seedTimeout is what a seed gets to answer in, beyond its wait for the others.
	seedTimeout = 3 * time.Second
)

// Follower asks a cluster again and again, through whichever member answers, as any may leave.
// It learns of other members whenever it reads the history. It is for one goroutine at a time.
type Follower struct {
	// Client has the seeds to begin with.
	Client Client
	spare  []string // addresses of other members
	// next is the seed to begin with: the last that answered, or the first not yet tried.
	next string
}

// Inspect is [Client.Inspect].
func (f *Follower) Inspect(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	return askInTurn(ctx, f, timeoutOf(q), func(ctx context.Context, c Client) (inspect.Cluster, error) { return c.Inspect(ctx, q) })
}

// History reads a member's copy of the history.
func (f *Follower) History(ctx context.Context, q history.Query) (history.Page, error) {
	wait := q.Wait
	if q.After == (history.Cursor{}) {
		wait += history.FillTimeout
	}
	reply, err := askInTurn(ctx, f, wait, func(ctx context.Context, c Client) (historyReply, error) { return ask(ctx, c, askHistory, q) })
	if err == nil {
		f.spare = slices.DeleteFunc(reply.Spares, func(addr string) bool { return addr == f.next || slices.Contains(f.Client.Seeds, addr) })
		if !slices.Contains(f.Client.Seeds, f.next) {
			f.spare = slices.Insert(f.spare, 0, f.next)
		}
	}
	return reply.Page, err
}

// askInTurn asks the seed that answered last, and then the others. wait is how long the
// question itself may take.
func askInTurn[Reply any](ctx context.Context, f *Follower, wait time.Duration, ask func(context.Context, Client) (Reply, error)) (none Reply, failure error) {
	seeds := slices.Concat(f.Client.Seeds, f.spare)
	start := max(0, slices.Index(seeds, f.next))
	for _, f.next = range slices.Concat(seeds[start:], seeds[:start]) {
		if ctx.Err() != nil {
			break
		}
		one := f.Client
		one.Seeds = []string{f.next}
		limited, cancel := context.WithTimeout(ctx, wait+seedTimeout)
		reply, err := ask(limited, one)
		cancel()
		if err == nil {
			return reply, nil
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%s does not answer", f.next)
		}
		if failure == nil || f.next == f.Client.Seeds[0] {
			failure = err
		}
	}
	return none, cmp.Or(failure, ctx.Err())
}
