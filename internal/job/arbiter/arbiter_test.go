package arbiter

import (
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// These tests take single steps. Package sim has whole hosts and jobs, under faults.

// clock moves only when a test moves it.
type clock struct{ now, wakeAt time.Time }

func (c *clock) Now() time.Time     { return c.now }
func (c *clock) WakeAt(t time.Time) { c.wakeAt = t }

// bench is an arbiter, and the last that it has said to each lease and host.
type bench struct {
	*Arbiter
	clock
	process *Process
	grants  map[uint64]CoreGrant
	sent    map[peer.ID]Message
}

func newBench(cores int) *bench {
	b := &bench{clock: clock{now: time.Unix(1e9, 0)}, grants: map[uint64]CoreGrant{}, sent: map[peer.ID]Message{}}
	b.Arbiter = New(Config{Node: peer.ID{1}, Cores: cores, Memory: 100, Clock: &b.clock, Send: func(to peer.ID, m Message) { b.sent[to] = m }})
	b.process = b.Attach(func(g Grant) { b.grants[g.Lease] = g.Cores })
	return b
}

// claim speaks for a lease that has seen its last grant. Its job has the lease's number.
func (b *bench) claim(lease uint64, c CoreClaim) {
	c.Job, c.Seen, c.Kept = job.Key(lease), b.grants[lease].No, b.grants[lease].Cores
	b.Request(b.process, Request{Lease: lease, Cores: c})
}

func (b *bench) wantCores(t *testing.T, want ...int) {
	t.Helper()
	for i, cores := range want {
		if g := b.grants[uint64(i+1)]; g.Cores != cores {
			t.Fatalf("the grants are %+v, want the cores %v", b.grants, want)
		}
	}
}

func (b *bench) tick() {
	b.clock.now = b.wakeAt
	b.Tick()
}

func TestACoreIsHandedOnOnlyWhenItIsFree(t *testing.T) {
	b, urgent := newBench(4), job.Terms{Priority: 1}
	b.claim(1, CoreClaim{Want: 4})
	b.wantCores(t, 4)
	if !b.wakeAt.IsZero() {
		t.Error("a job that is alone has set the timer")
	}
	b.claim(2, CoreClaim{Want: 3, Terms: urgent})
	b.wantCores(t, 1, 0)
	// This claim was sent before the recall arrived, so the job may start more tasks yet.
	b.Request(b.process, Request{Lease: 1, Cores: CoreClaim{Job: 1, Want: 4, Seen: b.grants[1].No - 1, Kept: 4}})
	b.wantCores(t, 1, 0)
	b.claim(1, CoreClaim{Want: 4, Running: 2})
	b.wantCores(t, 1, 2)
	b.claim(1, CoreClaim{Want: 4, Running: 1})
	b.wantCores(t, 1, 3)
	if !b.grants[1].Outranked || !b.grants[2].Contended {
		t.Errorf("the grants are %+v", b.grants)
	}
	urgent.Paused = true
	b.claim(2, CoreClaim{Want: 3, Terms: urgent})
	b.claim(2, CoreClaim{Want: 3, Terms: urgent})
	b.wantCores(t, 4, 0)
}

func TestAProcessThatWasStoppedStartsNothingOnTheCoresThatWereHandedOn(t *testing.T) {
	b, urgent := newBench(3), job.Terms{Priority: 1}
	b.claim(1, CoreClaim{Want: 3, Terms: urgent})
	b.claim(2, CoreClaim{Want: 3})
	for range maxMissed + 1 {
		b.tick()
	}
	b.wantCores(t, 0, 3)
	b.claim(1, CoreClaim{Want: 3, Running: 2, Terms: urgent})
	b.wantCores(t, 0, 0)
	b.claim(2, CoreClaim{Want: 3, Running: 1})
	b.wantCores(t, 2, 0)
}

func TestAHostFollowsItsLeaderAndGoesOnWithoutIt(t *testing.T) {
	b, leader := newBench(1), peer.ID{2}
	confirm := func() {
		b.claim(1, CoreClaim{Want: 1})
		b.claim(2, CoreClaim{Want: 1})
	}
	b.SetLeader(leader)
	confirm()
	if got := b.sent[leader].Rivals; len(got) != 1 || !slices.Equal(got[0], Rivals{1, 2}) {
		t.Fatalf("the leader is told of %v", got)
	}
	b.Receive(leader, Message{Slice: 7, Order: []job.Key{2, 1}})
	b.Receive(leader, Message{Slice: 6, Order: []job.Key{1, 2}})
	b.Receive(peer.ID{3}, Message{Slice: 8, Order: []job.Key{1, 2}})
	confirm()
	b.wantCores(t, 0, 1)
	began := b.clock.now
	b.tick()
	confirm()
	if b.wantCores(t, 1, 0); b.clock.now.Sub(began) != Slice+leaderWait {
		t.Errorf("the host has waited %v for its leader", b.clock.now.Sub(began))
	}
	b.claim(2, CoreClaim{Closed: true})
	if got := b.sent[leader].Rivals; got != nil {
		t.Errorf("with one job left, the leader is told of %v", got)
	}
}

func TestEachSliceGoesToTheJobsThatHaveWaitedLongest(t *testing.T) {
	var r rotation
	for slice, owners := range [][]job.Key{{1}, {2, 4}, {3, 4}, {1}, {2, 4}} {
		if got := r.next([]Rivals{{1, 2, 3}, {1, 4}}, uint64(slice))[:len(owners)]; !slices.Equal(slices.Sorted(slices.Values(got)), owners) {
			t.Errorf("slice %d begins with %v, want %v", slice, got, owners)
		}
	}
}

func TestTheQueueGoesByPriorityAndThenAge(t *testing.T) {
	b := newBench(1)
	for i, terms := range []job.Terms{{Submitted: 2}, {Submitted: 1}, {Submitted: 3, Priority: 1}, {Priority: 2, Paused: true}} {
		terms.Queued = true
		b.claim(uint64(i+1), CoreClaim{Terms: terms})
	}
	if got := []int{b.grants[1].Ahead, b.grants[2].Ahead, b.grants[3].Ahead}; !slices.Equal(got, []int{2, 1, 0}) {
		t.Errorf("the jobs have %v ahead of them", got)
	}
}

// tenant is a process whose claims reach the arbiter only when it is told to send them.
type tenant struct {
	job.Allowance
	process *Process
	claim   job.MemoryClaim
}

func (b *bench) addTenant() *tenant {
	p := &tenant{}
	p.Of = job.NewSharedBudget(100, func(c job.MemoryClaim) { p.claim = c })
	p.process = b.Attach(func(g Grant) { p.Of.Receive(g.Memory) })
	return p
}

func (b *bench) hear(tenants ...*tenant) {
	for _, p := range tenants {
		b.Request(p.process, Request{Memory: p.claim})
	}
}

func TestOfTwoProcessesThatAskForTheSameMemoryTheFirstGetsIt(t *testing.T) {
	b := newBench(1)
	first, second := b.addTenant(), b.addTenant()
	for _, p := range []*tenant{first, second} {
		if _, decided := p.Reserve(60, false); decided {
			t.Fatal("a reservation was decided without the arbiter")
		}
	}
	b.hear(first, second)
	if granted, _ := first.Reserve(60, false); !granted {
		t.Error("the first is refused")
	}
	if granted, decided := second.Reserve(60, false); granted || !decided || second.Capacity() != 40 || second.Of.Used() != 0 {
		t.Errorf("the second has %d bytes of %d", second.Of.Used(), second.Capacity())
	}

	second.Of.AddCopy(30)
	b.hear(first, second)
	if got := [2]int64{first.Of.Grant(), second.Of.Grant()}; got != [2]int64{65, 35} {
		t.Errorf("the grants are %v", got)
	}
	first.Set(80)
	if b.hear(first); second.Of.Spare() != -10 {
		t.Errorf("the second sees %d bytes spare, so its copy does not give way", second.Of.Spare())
	}
	if b.Detach(first.process); second.Capacity() != 100 {
		t.Errorf("after the first has ended, the second may have %d bytes", second.Capacity())
	}
}

// FuzzArbiter has an arbiter take whatever decodes, from a child or from another host.
func FuzzArbiter(f *testing.F) {
	f.Add(rpc.Marshal([]Request{{Lease: 1, Cores: CoreClaim{Job: 1, Want: 2}}, {Lease: 2, Cores: CoreClaim{Job: 2, Want: -9, Running: 9}}, {Memory: job.MemoryClaim{Allowed: 5}}}),
		rpc.Marshal([]Message{{Rivals: []Rivals{{1, 2, 2}, {}}}, {Slice: 1, Order: []job.Key{2}}}))
	f.Fuzz(func(t *testing.T, fromChild, fromHost []byte) {
		var requests []Request
		var messages []Message
		if rpc.Unmarshal(fromChild, &requests) != nil || rpc.Unmarshal(fromHost, &messages) != nil {
			return
		}
		b := newBench(2)
		b.SetLeader(peer.ID{2})
		for _, r := range requests {
			b.Request(b.process, r)
		}
		for _, m := range messages {
			b.Receive(peer.ID{2}, m)
		}
		granted := 0
		for _, c := range b.accounts {
			granted += c.grant.Cores
		}
		if granted < 0 || granted > 2 {
			t.Errorf("%d cores are granted, of 2", granted)
		}
	})
}

// FuzzLease has a lease take whatever decodes, from its driver or from its host.
func FuzzLease(f *testing.F) {
	f.Add(rpc.Marshal(job.Terms{Paused: true}), rpc.Marshal([]Grant{{Lease: 1, Cores: CoreGrant{No: 1, Cores: 1, Contended: true}}}))
	f.Fuzz(func(t *testing.T, fromDriver, fromHost []byte) {
		terms, err := job.ReadTerms(fromDriver)
		var grants []Grant
		if err != nil || rpc.Unmarshal(fromHost, &grants) != nil {
			return
		}
		l := NewLease(1, &clock{now: time.Unix(1e9, 0)}, func(CoreClaim) {})
		l.SetTerms(terms)
		for _, g := range grants {
			if l.Receive(g.Cores); l.Free() != (g.Cores.Cores > 0 && !terms.Paused) {
				t.Errorf("with %+v and %+v, a task may start: %t", terms, g.Cores, l.Free())
			}
		}
	})
}
