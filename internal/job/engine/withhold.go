package engine

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// recountEvery is how soon a node's running jobs notice other nodes that share its limit.
const recountEvery = 5 * time.Second

// followWithheld tells the arbiter of [Config.Withheld]: now, from time to time, and
// whenever a job or a child begins.
func (e *Engine) followWithheld() (stop func()) {
	if e.cfg.Withheld == nil {
		return func() {}
	}
	update := func() {
		bytes := e.cfg.Withheld()
		e.arbiter.do(func() { e.arbiter.state.Withhold(bytes) })
	}
	update()
	return cond.Go(context.Background(), func(ctx context.Context) {
		for tick := time.Tick(recountEvery); ; update() {
			select {
			case <-tick:
			case <-e.recount:
			case <-ctx.Done():
				return
			}
		}
	})
}
