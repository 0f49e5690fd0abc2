package custody

import (
	"context"
	"testing"

	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/ledger"
)

// pair returns a settled world of two processes, of which the first, the
// registrar, holds ids.
func pair(t *testing.T, ids interval.Set) (w *world, holder, other *simProcess) {
	w = newWorld(t, 1)
	holder = w.procs[0]
	other = w.join(holder)
	holder.Assume(ids)
	w.step(holder)
	w.settle()
	return w, holder, other
}

func TestFlushOutlastsAMessageThatCameTooLate(t *testing.T) {
	id := interval.Range(0, 1)
	w, holder, sender := pair(t, id)
	if _, err := holder.Release(id); err != nil {
		t.Fatal(err)
	}
	w.send(sender, id) // which has yet to hear of the release
	flushed := sender.Flush()
	w.settle()
	if flushed.Done {
		t.Fatal("the flush ended, and no holder has had the message")
	}
	holder.Assume(id)
	w.settle()
	if !flushed.Done || flushed.Err != nil {
		t.Fatalf("with a holder, the flush is %+v", *flushed)
	}
}

func TestOffersThatWereCalledOffDoNotPileUp(t *testing.T) {
	w, giver, taker := pair(t, interval.Range(0, 2))
	// The taker does not read this state, and so takes no other.
	if _, err := giver.Transfer(interval.Range(0, 1), taker.Self(), 1, make([]byte, w.limits.Credit)); err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		tr, err := giver.Transfer(interval.Range(1, 2), taker.Self(), 1, nil)
		if err != nil {
			t.Fatal(err)
		}
		if i%2 == 0 {
			w.settle()
		}
		giver.CallOff(tr, context.Canceled)
		w.settle()
	}
	if n := len(taker.handoff.offers); n > 0 {
		t.Fatalf("the taker keeps %d void offers", n)
	}
}

// A keeper founds a space when the leaver that recruited it has gone meanwhile.
func TestKeeperWithNothingToKeepLeaves(t *testing.T) {
	p := Found(ledger.Member{Keeper: true}, DefaultLimits, func(ledger.Endpoint, []byte, []byte) {
		t.Error("a lone process sent a frame")
	})
	if ended, err := p.Ended(); !ended || err != nil {
		t.Fatalf("ended = %v, %v; want true, nil", ended, err)
	}
}

// A leave closes the process once it is unburdened, which would make a transfer
// that has gone through fail with ErrClosed.
func TestGiverIsBurdenedUntilItsTransferHasEnded(t *testing.T) {
	id := interval.Range(0, 1)
	w, giver, taker := pair(t, id)
	tr, err := giver.Transfer(id, taker.Self(), 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	for w.deliver() {
		if giver.Unburdened() != tr.Done {
			t.Fatalf("unburdened = %v, and the transfer is %+v", giver.Unburdened(), tr.Call)
		}
	}
	if !tr.Done {
		t.Fatal("the transfer hangs")
	}
}
