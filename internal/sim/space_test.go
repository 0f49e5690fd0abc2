package sim

import (
	"testing"
	"time"
)

// A giver and a taker are cut off from the third process, and crash before either side has
// given the other up. The survivor must be told of the ID unless it was assumed after the cut.
func TestATransferEndsWithASideThatWasCutOff(t *testing.T) {
	for _, assumedBeforeCut := range []bool{true, false} {
		w := newWorld(network{shape: mesh, latency: time.Millisecond})
		s := newSpaceLoad(w)
		w.load = s
		err := w.try(func() {
			w.addHost()
			w.addHost()
			w.pass(time.Second)
			doomed := w.nodes[0]
			giver := &process{node: doomed}
			taker, survivor := &process{node: doomed, contact: giver}, &process{node: w.nodes[1], contact: giver}
			step := func(n *node, f func()) {
				n.do(f)
				w.pass(100 * time.Millisecond)
			}
			for _, p := range []*process{giver, taker, survivor} {
				step(p.node, func() { s.open(p) })
			}
			assume := func() { giver.call(func() { giver.assume(only(0)) }) }
			if assumedBeforeCut {
				step(doomed, assume)
			}
			if w.separate(1, true, doomed); !assumedBeforeCut {
				step(doomed, assume)
			}
			step(doomed, func() {
				giver.call(func() { giver.transfer(only(0), *giver.Table().Member(taker.Self())) })
			})
			doomed.kill(true)
			w.pass(2 * silenceLimit)

			h := s.transfers[0]
			if !h.call.Done || h.call.Err != nil || s.forked || len(survivor.Processes()) != 1 {
				t.Fatalf("the transfer is %+v, forked = %t, and the survivor knows of %v", *h.call, s.forked, survivor.known)
			}
			if h.excused.Empty() != assumedBeforeCut {
				t.Errorf("assumed before the cut: %t, and the state may be lost in silence for %v", assumedBeforeCut, h.excused)
			}
			s.checkState(0, 0)
		})
		if err != nil {
			t.Errorf("assumed before the cut: %t: %v", assumedBeforeCut, err)
		}
	}
}
