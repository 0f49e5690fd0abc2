package rank

import (
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/internal/state"
)

const (
	// Most safepoints do nothing. One takes a snapshot once the log is as large as the state and
	// minLogBytes, or once the rank has run for snapshotShare times as long as a snapshot takes.
	// So snapshots cost about 1% of the time, and a replay is short.
	minLogBytes   = 16 << 10
	snapshotShare = 100
	// auditEvery has a replay under package celltest cover a whole iteration, from a recent state.
	auditEvery = 3
	// turnTime is how long a rank keeps its core before it yields at a safepoint.
	turnTime = time.Millisecond
	// maxFreshStates is how many variables in a row may each be given to only one safepoint.
	maxFreshStates = 64
	// manyStates is how often a loop may begin, with no safepoint around it, before the rank warns of that.
	manyStates = 100
)

// snapshots is a rank's knowledge of its safepoints.
type snapshots struct {
	// variables has the state of each stage but the first.
	variables []variable
	// comms has the communicators that were made in those stages.
	comms []*Comm
	// stateBytes and took are of the last snapshot, and busyAt is the rank's time until then.
	stateBytes   int64
	took, busyAt time.Duration
	// visits counts the safepoints since then, and fresh the variables in a row that had only one.
	visits, fresh int
}

// variable is the state that a safepoint has named.
type variable struct {
	// pointer has its type too, since a struct and its first field have one address. It is nil
	// once the rank has left the loop that the variable belongs to.
	pointer any
	at      unsafe.Pointer
	codec   *state.Codec
	// callers is the stack of the safepoint. A replay loads a snapshot at the call that began
	// its stage, so each call site that names the variable needs a stage of its own.
	callers [16]uintptr
}

// Safepoint says that *s is all that the rank has changed since it first called Safepoint
// with s. Call it at the top of the main loop, with a struct that is declared outside it:
//
//	s := struct {
//		step int
//		u    []float64
//	}{u: make([]float64, n)}
//	for ; s.step < steps; s.step++ {
//		rank.Safepoint(world, &s)
//		…
//	}
//
// When the rank has moved, its function runs from the beginning, with the same messages. Its
// first Safepoint then replaces *s with a recent snapshot, so reach the state only through s.
// Constants, communicators and scratch space that are made before the loop need not be in it.
//
// A later loop may have a state of its own, and so may an inner one. The state travels as in
// [cell.Auto]. Every [Request] and every [Window.Get] must be complete.
func Safepoint[S any](c *Comm, s *S) {
	p := c.process
	if len(p.requests) > 0 {
		p.failf("a Safepoint has an Irecv under way: Wait for it first")
	} else if p.gets > 0 {
		p.failf("a Safepoint has a Get under way: call Fence first")
	}
	if p.replaying && p.stage < len(p.Stages)-1 && p.events == p.Stages[p.stage].Events {
		p.enterStage(variableOf(p, s))
	} else if i := p.leaveInner(s); p.replaying {
		p.beginEvent()
	} else if i < 0 {
		p.addStage(variableOf(p, s))
		p.warnOfManyStates()
	} else if p.visits, p.fresh = p.visits+1, 0; p.snapshotDue(i) {
		p.renewStage(variableOf(p, s))
	} else {
		p.beginEvent()
	}
	p.pause(p.now()-p.turnBegan >= turnTime)
}

// variableOf must be called by Safepoint itself.
func variableOf[S any](p *process, s *S) variable {
	if reflect.TypeFor[S]().Kind() != reflect.Struct {
		p.failf("the state of a Safepoint must be a struct, and this is a %v", reflect.TypeFor[S]())
	}
	codec, err := state.For(reflect.TypeFor[S]())
	if err != nil {
		p.failf("the state of a Safepoint cannot travel: %v", err)
	}
	v := variable{pointer: s, at: unsafe.Pointer(s), codec: codec}
	runtime.Callers(3, v.callers[:])
	return v
}

// leaveInner returns the index of a variable, or -1. Those after it belong to inner loops, which
// have ended. Their stages must stay as they are, since the outer state has changed since.
func (p *process) leaveInner(pointer any) int {
	for i, v := range slices.Backward(p.variables) {
		if v.pointer == pointer {
			for inner := i + 1; inner < len(p.variables); inner++ {
				p.variables[inner] = variable{}
			}
			return i
		}
	}
	return -1
}

func (p *process) addStage(v variable) {
	if p.fresh++; p.fresh > maxFreshStates {
		p.failf("each Safepoint gets a new variable: declare the state outside the loop")
	}
	p.variables, p.Stages, p.HadSafepoint = append(p.variables, v), append(p.Stages, stage{}), true
	p.logBytes = 0
	p.snapshot(len(p.variables) - 1)
}

// warnOfManyStates follows a new variable. Only a safepoint around its loop drops the earlier ones.
func (p *process) warnOfManyStates() {
	newest, alike := &p.variables[len(p.variables)-1], 0
	for i := range p.variables {
		if p.variables[i].callers == newest.callers {
			alike++
		}
	}
	if alike == manyStates && !p.closing {
		p.ctx.Send(cell.Driver, tagManyStates, []byte(callSite()))
	}
}

// renewStage takes a snapshot of a variable that has a stage already, perhaps from another call site.
func (p *process) renewStage(v variable) {
	if i := slices.Index(p.variables, v); i >= 0 {
		p.snapshot(i)
	} else {
		p.addStage(v)
	}
}

func (p *process) snapshotDue(i int) bool {
	if i < len(p.variables)-1 { // it drops the stages of inner loops
		return true
	} else if p.audited {
		return p.visits >= auditEvery
	}
	return p.logBytes >= max(p.stateBytes, minLogBytes) || p.busy-p.busyAt >= snapshotShare*max(p.took, time.Microsecond)
}

// snapshot begins the stage of a variable anew, and drops those after it. It is that stage's first event.
func (p *process) snapshot(i int) {
	began, v := p.now(), p.variables[i]
	p.keptBytes -= p.logBytes
	for j, s := range p.Stages[i+1:] {
		if p.keptBytes -= int64(len(s.Snapshot)); i+1+j < len(p.Stages)-1 {
			p.keptBytes -= s.logBytes()
		}
	}
	old := p.Stages[i+1]
	data, err := v.codec.Append(old.Snapshot[:0], v.at)
	if err != nil {
		p.failf("the state of a Safepoint cannot travel: %v", err)
	}
	for _, s := range p.Stages[i+1:] {
		for j := range s.Log {
			s.Log[j].owner.Release()
		}
	}
	p.expireComms(i + 1)
	clear(old.Log)
	clear(p.Stages[i+1:])
	renewed := stage{Snapshot: data, Splits: p.splits, OneWay: maps.Clone(p.oneWay), Windows: cloneWindows(p.windows), Log: old.Log[:0], Events: 1}
	p.Stages, p.variables = append(p.Stages[:i+1], renewed), p.variables[:i+1]
	p.stateBytes, p.logBytes, p.keptBytes = int64(len(data)), 0, p.keptBytes+int64(len(data))
	p.visits, p.took, p.busyAt = 0, p.now()-began, p.busy
}

// enterStage has a replay skip to the next stage's snapshot.
func (p *process) enterStage(v variable) {
	p.checkStage()
	p.stage, p.entries, p.events, p.sum = p.stage+1, 0, 1, 0
	s := p.Stages[p.stage]
	if err := v.codec.Decode(s.Snapshot, v.at); err != nil {
		p.fail(p.diverged(fmt.Sprintf("has reached another safepoint, at %s (%v),", callSite(), err)))
	}
	p.variables, p.stateBytes = append(p.variables, v), int64(len(s.Snapshot))
	p.splits, p.oneWay, p.windows = s.Splits, maps.Clone(s.OneWay), cloneWindows(s.Windows)
}

// stateSum returns a sum of the rank's states as they are now, which is not 0.
func (p *process) stateSum() (sum uint32) {
	for _, v := range p.variables {
		if v.pointer != nil {
			data, _ := v.codec.Append(nil, v.at) // the next snapshot reports what cannot travel
			sum = crc32.Update(sum, castagnoli, data)
		}
	}
	return sum | 1
}
