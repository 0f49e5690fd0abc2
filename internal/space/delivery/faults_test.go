package delivery

import (
	"context"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
)

// pair returns a settled group of two processes, of which the first, the
// leader, holds ids.
func pair(t *testing.T, ids interval.Set) (g *group, holder, other *testProcess) {
	g = newGroup(t)
	holder = g.procs[0]
	other = g.join(holder)
	holder.Assume(ids)
	g.step(holder)
	g.settle()
	return g, holder, other
}

func TestFlushOutlastsAMessageThatCameTooLate(t *testing.T) {
	id := interval.Range(0, 1)
	g, holder, sender := pair(t, id)
	if _, err := holder.Release(id); err != nil {
		t.Fatal(err)
	}
	g.send(sender, id) // which has yet to hear of the release
	flushed := sender.Flush()
	g.settle()
	if flushed.Done {
		t.Fatal("the flush ended, and no holder has had the message")
	}
	holder.Assume(id)
	g.settle()
	if !flushed.Done || flushed.Err != nil {
		t.Fatalf("with a holder, the flush is %+v", *flushed)
	}
}

func TestOffersThatWereCalledOffDoNotPileUp(t *testing.T) {
	g, giver, taker := pair(t, interval.Range(0, 2))
	// The taker does not read this state, and so takes no other.
	if _, err := giver.Transfer(interval.Range(0, 1), taker.Self(), 1, make([]byte, g.limits.Credit)); err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		tr, err := giver.Transfer(interval.Range(1, 2), taker.Self(), 1, nil)
		if err != nil {
			t.Fatal(err)
		}
		if i%2 == 0 {
			g.settle()
		}
		giver.CancelTransfer(tr, context.Canceled)
		g.settle()
	}
	if taker.transfers.hasOffers() {
		t.Fatal("the taker keeps void offers")
	}
}

// A mail holder founds a space when the leaver that recruited it has gone meanwhile.
func TestMailHolderWithNothingToKeepLeaves(t *testing.T) {
	p := Found(ownership.Member{MailHolder: true}, DefaultLimits, dialer(func(ownership.Endpoint, []byte, []byte) {
		t.Error("a lone process sent a frame")
	}))
	if ended, err := p.Ended(); !ended || err != nil {
		t.Fatalf("ended = %v, %v; want true, nil", ended, err)
	}
}

// A leave closes the process once it is unburdened, which would make a transfer
// that has gone through fail with ErrClosed.
func TestGiverIsBurdenedUntilItsTransferHasEnded(t *testing.T) {
	id := interval.Range(0, 1)
	g, giver, taker := pair(t, id)
	tr, err := giver.Transfer(id, taker.Self(), 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	for g.deliver() {
		if giver.HoldsNothing() != tr.Done {
			t.Fatalf("unburdened = %v, and the transfer is %+v", giver.HoldsNothing(), tr.Call)
		}
	}
	if !tr.Done {
		t.Fatal("the transfer hangs")
	}
}

func TestMessagesToAnUnheldIDZeroHaveCredit(t *testing.T) {
	g := newGroup(t)
	for sent := int64(0); g.send(g.procs[0], interval.Range(0, 1)); sent += overhead {
		if sent > g.limits.Credit {
			t.Fatal("the sender is never blocked")
		}
	}
}

// Each sender has credit of its own, so what the failed ones leave could pile up.
func TestWhatFailedSendersLeaveIsBounded(t *testing.T) {
	g, holder, _ := pair(t, interval.Range(0, 1))
	const senders, size = 20, 200 << 10
	for range senders {
		sender := g.join(holder)
		g.settle()
		sender.Send(sender.Self(), interval.Range(0, 1), 0, nil, make([]byte, size))
		g.settle()
		g.crash(sender)
		g.settle()
	}
	var reported int64
	for _, e := range holder.events {
		reported += int64(e.Messages)
	}
	kept := holder.outbox.bytes / (size + overhead)
	if holder.outbox.bytes > 2*g.limits.Total+size+overhead || kept+reported != senders {
		t.Fatalf("of %d messages, %d are kept and %d reported", senders, kept, reported)
	}
}

func TestEarlyFramesDoNotOutliveTheirSender(t *testing.T) {
	g, p, sender := pair(t, interval.Range(0, 1))
	stamped := func(stamp uint64) error {
		head := wire.Writer{byte(kindHandOff)}
		head.Uint(sender.Self() - ownership.Base)
		head.Uint(stamp)
		return p.Receive(&sender.at, head, nil)
	}
	if err := stamped(p.log.MaxIndex() + 1); err == nil {
		t.Error("a frame waits for an entry that no replica can have")
	}
	if err := stamped(p.log.MaxIndex()); err != nil || len(p.early) != 1 {
		t.Fatalf("%d frames wait, error %v", len(p.early), err)
	}
	g.crash(sender)
	g.settle()
	if err := stamped(p.log.MaxIndex()); err != nil || len(p.early) != 0 {
		t.Fatalf("%d frames of a failed process wait, error %v", len(p.early), err)
	}
}

func TestAnHeirThatIsFullOfTheLeaversOwnMailLetsItGo(t *testing.T) {
	id := interval.Range(0, 1)
	g, heir, leaver := pair(t, id)
	heir.Send(heir.Self(), interval.Range(leaver.Self(), leaver.Self()+1), 0, nil, make([]byte, g.limits.Total))
	g.send(leaver, id)
	leaver.Close()
	g.step(leaver)
	g.settle()
	if ended, err := leaver.Ended(); !ended || err != nil {
		t.Fatalf("the leaver has ended: %t, with %v", ended, err)
	}
	if _, ok := heir.Recv(Match{}); !ok {
		t.Fatal("the heir does not have the leaver's message")
	}
}
