package engine

import (
	"bytes"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestInputFromASourceIsReadAgainAndNotSpooled(t *testing.T) {
	const cells, pieces = 2, 20 // more than the journal keeps in memory
	app := row(cells, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		ctx.Send(cell.Driver, int(crc32.ChecksumIEEE(msg.Data)>>1), nil)
		return nil
	}))
	input := make([]byte, pieces*mib)
	_, _ = io.ReadFull(rand.NewChaCha8([32]byte{}), input)

	for name, spoil := range map[string]func(*bytes.Reader){
		"unchanged": nil,
		"changed":   func(r *bytes.Reader) { r.Reset(input[1:]) },
		"shorter":   func(r *bytes.Reader) { r.Reset(input[:len(input)-1]) },
	} {
		t.Run(name, func(t *testing.T) {
			tmp := t.TempDir()
			t.Setenv("TMPDIR", tmp)
			simulate(t, app, func(t *testing.T, c *cluster) {
				victim := c.add("a", workers(1))
				c.add("b", workers(1))
				r, source := c.start(cell.Options{MinNodes: 2, CheckpointEvery: cell.Never}, nil).await(), bytes.NewReader(input)
				must(t, os.Remove(tmp)) // so that the job fails if it spools
				for i := range pieces {
					data := bytes.Clone(input[i*mib:][:mib])
					must(t, r.job.SendFrom(t.Context(), vnode.ID(i%cells), 0, data, source, int64(i*mib)))
					clear(data) // which is the caller's again
					msg, err := r.job.Recv(t.Context())
					if must(t, err); msg.Tag != int(crc32.ChecksumIEEE(input[i*mib:][:mib])>>1) {
						t.Fatalf("piece %d arrived with other data", i)
					}
				}
				if spoil != nil {
					spoil(source)
					victim.kill()
					r.fails(nil, "read the input at byte", "has changed")
					return
				}
				victim.kill()
				must(t, r.job.Quiet(t.Context())) // the runtime checks that the cells repeat their checksums
				if report := r.finish(); report.Recoveries != 1 {
					t.Errorf("%d recoveries, want 1", report.Recoveries)
				}
			})
		})
	}
}
