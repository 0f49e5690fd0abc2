package dht

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// Probes start in waves, each twice the last. Mostly the first address answers
	// and nobody else is bothered, yet hundreds of silent ones take only seconds.
	wavePause = 50 * time.Millisecond
	maxProbes = 128
	// absentTimeout is all the time that a probably dead node gets. It is what
	// dead records add to founding a cluster again.
	absentTimeout = time.Second
)

// prober finds out which records still stand for a node. Its methods must not be
// called concurrently.
type prober struct {
	dial func(ctx context.Context, want peer.ID, addrs []string, purpose link.Purpose) (*link.Conn, error)
	// dead are the addresses of absent records that have had their one try.
	dead map[candidate]bool
}

// candidate is one address at which a node may be.
type candidate struct {
	id      peer.ID
	addr    string
	present bool
}

// first returns the first address at which a record's own node answers. Having
// the token is not enough: a node of another name may have the address by now.
//
// If there is none, the error is [ErrNoMember], or that of a node which speaks only
// another version.
func (p *prober) first(ctx context.Context, records []record) (candidate, error) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		candidate
		err error
	}
	outcomes := make(chan outcome, maxProbes)
	waves := time.NewTicker(wavePause)
	defer waves.Stop()
	failure := ErrNoMember
	waiting, running, allowed := p.candidates(records), 0, 1
	for len(waiting)+running > 0 {
		for ; len(waiting) > 0 && running < allowed; running++ {
			c := waiting[0]
			waiting = waiting[1:]
			probes.Go(func() { outcomes <- outcome{c, p.probe(ctx, c)} })
		}
		select {
		case o := <-outcomes:
			running--
			switch {
			case o.err == nil:
				return o.candidate, nil
			case link.OtherVersion(o.err):
				failure = o.err
			case !o.present && ctx.Err() == nil:
				p.dead[o.candidate] = true
			}
		case <-waves.C:
			allowed = min(2*allowed, maxProbes)
		case <-ctx.Done():
			return candidate{}, failure
		}
	}
	return candidate{}, failure
}

// candidates lists the addresses to try, those of present nodes first, and then by ID.
// So nodes that start together tend to pick the same one, and form one group.
func (p *prober) candidates(records []record) []candidate {
	var present, absent []candidate
	dead := map[candidate]bool{} // without those whose records have expired
	byID := func(a, b record) int { return a.ID.Compare(b.ID) }
	for _, r := range slices.SortedFunc(slices.Values(records), byID) {
		for _, addr := range r.Candidates() {
			switch c := (candidate{r.ID, addr, r.present}); {
			case r.present:
				present = append(present, c)
			case p.dead[c]:
				dead[c] = true
			default:
				absent = append(absent, c)
			}
		}
	}
	p.dead = dead
	return append(present, absent...)
}

func (p *prober) probe(ctx context.Context, c candidate) error {
	if !c.present {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, absentTimeout)
		defer cancel()
	}
	conn, err := p.dial(ctx, c.id, []string{c.addr}, link.Probe)
	if err == nil {
		conn.Close()
	}
	return err
}
