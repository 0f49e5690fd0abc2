package engine

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// recountEvery is how soon a node's running jobs notice other nodes that share its limit.
const recountEvery = 5 * time.Second

// recount passes [Config.Withheld] on to the arbiter. It comes before a job or a child begins,
// so that none is admitted or refused by an old figure. The caller must not hold the engine's lock.
func (e *Engine) recount() {
	if e.cfg.Withheld == nil {
		return
	}
	e.recounting.Lock()
	defer e.recounting.Unlock()
	bytes := e.cfg.Withheld()
	e.arbiter.do(func() { e.arbiter.state.Withhold(bytes) })
}

// keepRecounting recounts at intervals, for the sake of the jobs that are running.
func (e *Engine) keepRecounting() (stop func()) {
	if e.cfg.Withheld == nil {
		return func() {}
	}
	return cond.Go(context.Background(), func(ctx context.Context) {
		for cond.Sleep(ctx, recountEvery) == nil {
			e.recount()
		}
	})
}
