package delivery

import (
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

const keptMessages = 5

var keptID = interval.Range(0, 1)

// keeping returns a group in which a mail holder has a state and some messages for keptID.
// The only app is leaving, and has yet to close.
func keeping(t *testing.T) (g *group, holder, app *testProcess) {
	g, giver, taker := pair(t, keptID)
	app = g.join(giver)
	g.transferAll(giver, taker, keptID, []byte("state"))
	for range keptMessages {
		g.send(giver, keptID)
	}
	app.BeginLeave()
	taker.BeginLeave()
	giver.Close()
	g.settle()
	holder = g.joinMailHolder(app)
	taker.Close()
	g.settle()
	return g, holder, app
}

func (g *group) joinMailHolder(contact *testProcess) *testProcess {
	p := g.join(contact)
	p.isMailHolder = true
	g.settle()
	return p
}

// checkHeldMail demands that all have ended, and that they have everything of [keeping] once.
func (g *group) checkHeldMail() {
	g.t.Helper()
	var messages, states int
	for _, p := range g.procs {
		if ended, err := p.Ended(); !ended || err != nil {
			g.t.Fatalf("process %d has ended: %t, with %v", p.at.Port, ended, err)
		}
		if k := p.HeldMail(); k != nil {
			messages, states = messages+len(k.messages), states+len(k.states)
		}
	}
	if messages != keptMessages || states != 1 {
		g.t.Fatalf("%d messages and %d states are kept, want %d and 1", messages, states, keptMessages)
	}
}

// copyTo has an app ask for keptID until it is sent a copy of the state, and then withdraw.
func (g *group) copyTo(app, holder *testProcess) {
	_, retract := app.Assume(keptID)
	retract()
	if g.settle(); !holder.unopened().Covers(keptID) {
		g.t.Fatal("the mail holder has lost the state")
	}
}

func TestStateOutlivesItsSideOnceItsCopyHasLeft(t *testing.T) {
	g, holder, app := keeping(t)
	g.copyTo(app, holder)
	app.Close()
	g.settle()
	holder.Dissolve()
	g.settle()
	g.checkHeldMail()
}

// The app may have been granted the ID by an entry that the mail holder never saw.
func TestStateWhoseCopyMayLiveOnIsGivenUp(t *testing.T) {
	g, holder, app := keeping(t)
	g.copyTo(app, holder)
	g.crash(app)
	g.settle()
	holder.Dissolve()
	if k := holder.HeldMail(); len(k.states) > 0 || !slices.Equal(k.lost, keptID) {
		t.Fatalf("the mail holder has left %+v", k)
	}
}

func TestMailOutlivesADissolveAtEachStepOfAHandOver(t *testing.T) {
	for _, heirIsFull := range []bool{false, true} {
		for steps, more := 0, true; more; steps++ {
			g, holder, app := keeping(t)
			heir := g.joinMailHolder(app)
			holder.BeginLeave()
			g.settle()
			app.Close()
			g.settle()
			if heirIsFull {
				heir.limits.Total = 0
			}
			holder.Close()
			for range steps {
				more = g.deliver()
			}
			heir.Dissolve()
			g.settle()
			g.checkHeldMail()
		}
	}
}

func TestFullAppDoesNotHoldUpTheMailOfAMailHolder(t *testing.T) {
	g, holder, app := keeping(t)
	app.Close()
	g.settle()
	holder.Dissolve()

	g = newGroup(t)
	heir := g.procs[0]
	heir.Send(heir.Self(), interval.Range(1, 2), 0, nil, make([]byte, g.limits.Total)) // for an ID that nobody holds
	replacement := g.join(heir)
	replacement.isMailHolder, replacement.kept = true, holder.HeldMail()
	g.settle()
	heir.Assume(keptID)
	g.settle()
	for i := range 1 + keptMessages {
		if _, ok := heir.Recv(Match{}); !ok {
			t.Fatalf("the app gets only %d of what was kept", i)
		}
	}
}
