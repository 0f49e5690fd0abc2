package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestWhatIsTooLargeIsRefused(t *testing.T) {
	huge, long := make([]byte, 1_100_000_000), strings.Repeat("x", 256) // nothing touches huge, so it takes no memory
	app := row(1, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		switch msg.Tag {
		case 0:
			ctx.Send(cell.Driver, 0, huge)
		case 1:
			ctx.Multicast(vnode.Of(0), 0, huge)
		default:
			return errors.New("first" + strings.Repeat("x", mib) + "last")
		}
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		for want, spec := range map[string]cell.Spec{
			"Params have 1100000000 bytes": {App: app, Params: huge},
			"Name has 256 bytes":           {App: cell.App{Name: long, Plan: app.Plan}},
			"Unit has 256 bytes":           {App: appOf(cell.Plan{Rows: 1, Cols: 1, New: counting(nil), Unit: long})},
		} {
			spec.Drive = poke
			_, err := c.first.Run(t.Context(), spec)
			wantError(t, err, nil, want, "the limit is")
		}
		for tag, words := range [][]string{{"the limit is"}, {"the limit is"}, {"first", "bytes left out", "last"}} {
			r := c.start(cell.Options{}, nil).await()
			wantError(t, r.job.Send(t.Context(), 0, 0, huge), nil, "the limit is")
			must(t, r.job.Send(t.Context(), 0, tag, nil))
			if r.fails(nil, words...); len(r.err.Error()) > 65<<10 {
				t.Errorf("the error has %d bytes", len(r.err.Error()))
			}
		}
	})
}
