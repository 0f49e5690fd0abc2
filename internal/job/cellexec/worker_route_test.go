package cellexec

import (
	"bytes"
	"testing"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/flow"
)

// When its targets move, a multicast is split. Its parts may then reach one worker together, each with a copy of the data.
func TestEachPartOfASplitMulticastHasItsData(t *testing.T) {
	want := bytes.Repeat([]byte{7}, flow.LongBody)
	e := envelope{payload{from: 3}, []target{{to: 0}, {to: 1}, {to: 2}}}
	for _, sole := range [][3]bool{{true, true, true}, {true, false, false}, {false, false, true}} {
		b, err := newBench(nil)
		must(t, err)
		w := b.addWorker(1)
		b.run(1)
		for i, part := range e.targets {
			must(t, w.session.receiveEnvelope(&delivery.Delivery{To: uint64(part.to), Label: e.appendLabel(nil), Data: bytes.Clone(want), Sole: sole[i]}))
			if got := w.session.cell(part.to).mailbox()[0].data; !bytes.Equal(got, want) {
				t.Errorf("with sole parts %v, cell %d has %d bytes, want %d", sole, part.to, len(got), len(want))
			}
		}
	}
}
