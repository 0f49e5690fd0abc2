package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Package sim has the tests with many nodes and with faults.

var epoch = time.Unix(1e9, 0)

func host(number byte) discovery.Member {
	return discovery.Member{ID: peer.ID{number}, Name: fmt.Sprint("host", number), Traits: discovery.Traits{Role: discovery.Host}}
}

func founder() *Replica {
	r := NewReplica(host(1))
	r.Join(epoch)
	return r
}

// talk lets two replicas exchange messages until neither has any, and returns their bytes.
func talk(now time.Time, a, b *Replica) (bytes int) {
	for before := -1; bytes > before; {
		before = bytes
		for _, pair := range [][2]*Replica{{a, b}, {b, a}} {
			out, _ := pair[0].Step(now)
			for _, o := range out {
				bytes += len(rpc.Marshal(o.Message))
				pair[1].Receive(now, pair[0].self.id, o.Message)
			}
		}
	}
	return bytes
}

func TestAFullHistoryKeepsNodesAndRunningJobsAndReachesAJoiner(t *testing.T) {
	r, now := founder(), epoch
	r.Record(now, Job{ID: "long"}.Started())
	for i := range MaxEvents {
		job := Job{ID: fmt.Sprint("short-", i), App: "short", User: "ada"}
		now = now.Add(time.Second)
		r.Record(now, job.Started())
		r.Record(now.Add(time.Millisecond), job.Ended(nil))
	}
	joiner := NewReplica(host(2))
	joiner.Member(now, host(1), false)
	joiner.Join(now)
	r.Member(now, host(2), false)
	t.Log(talk(now, r, joiner), "bytes fill a copy")

	events := joiner.Events()
	jobs := Jobs(events)
	if len(events) != MaxEvents+2 || !joiner.Whole() || !slices.Equal(events, r.Events()) {
		t.Errorf("the joiner has %d events, and the founder %d", len(events), len(r.Events()))
	}
	if first, last := jobs[0], jobs[len(jobs)-1]; first.ID != "long" || !first.Began.Equal(epoch) || first.End != nil || last.End == nil {
		t.Errorf("the jobs run from %+v to %+v", first, last)
	}
}

func TestAGuestThatRecordsNothingSaysNothing(t *testing.T) {
	guest := NewReplica(discovery.Member{ID: peer.ID{2}, Traits: discovery.Traits{Role: discovery.Guest}})
	guest.Member(epoch, host(1), false)
	guest.Join(epoch)
	if out, due := guest.Step(epoch); len(out) > 0 || !due.IsZero() || !guest.Flushed() {
		t.Errorf("it sends %v, and wakes at %v", out, due)
	}
}

func TestOnlyAClockThatIsFarOffIsCorrected(t *testing.T) {
	for skew, want := range map[time.Duration]time.Duration{0: 0, 5 * time.Second: 5 * time.Second, time.Hour: 0, -400 * 24 * time.Hour: 0} {
		d := Aged{Event: Event{UnixMicro: epoch.Add(skew).UnixMicro()}, Age: time.Hour}.dated(epoch.Add(time.Hour))
		if got := d.Time.Sub(epoch); got != want {
			t.Errorf("with a skew of %v the time is off by %v, want %v", skew, got, want)
		}
	}
}

func TestAReaderHasEachEventOnceAndEachOutcome(t *testing.T) {
	job := Job{ID: "j"}
	lost := job.Ended(errors.New("its driver has gone"))
	lost.Report = &Report{Reach: 1}
	lostAgain := lost
	lostAgain.Report = &Report{Reach: 2}
	var reader Reader
	var kinds []Kind
	for _, e := range []Event{job.Started(), job.Started(), lost, lostAgain, job.Ended(nil), lost} {
		for _, news := range reader.Add(epoch, Page{Events: []Aged{{Event: e}}}) {
			kinds = append(kinds, news.Kind)
		}
	}
	if want := []Kind{JobStarted, JobFailed, JobSucceeded}; !slices.Equal(kinds, want) || len(reader.Events()) != 2 {
		t.Errorf("the news is %v, want %v, and the reader has %v", kinds, want, reader.Events())
	}
}

func TestAReturnFallsWithItsFailure(t *testing.T) {
	failed := Event{Kind: Failed, Node: peer.ID{2}, Report: &Report{}}
	returned, withdrawn := failed, failed
	returned.Kind, withdrawn.Report = Returned, &Report{Revision: 1, Withdrawn: true}
	for _, c := range []struct {
		failure Event
		want    int
	}{{failed, 2}, {withdrawn, 0}} {
		var reader Reader
		news := reader.Add(epoch, Page{Events: []Aged{{Event: returned}, {Event: c.failure}}})
		if len(news) != c.want || len(reader.Events()) != c.want {
			t.Errorf("the news is %v and the reader has %v, want %d events", news, reader.Events(), c.want)
		}
	}
}

func TestACauseIsOneShortLine(t *testing.T) {
	r := founder()
	r.Record(epoch, Job{ID: "j"}.Ended(errors.New("a\x1b[2J\nb\u202e\xff"+strings.Repeat("é", maxCause))))
	cause := Jobs(r.Events())[0].End.Cause
	if !strings.HasPrefix(cause, "a [2J; b \ufffdé") || len(cause) > maxCause || !utf8.ValidString(cause) {
		t.Errorf("the cause is %q", cause)
	}
}

func fuzzEvents() []Aged {
	return []Aged{
		{Event: Job{ID: "j", Priority: -1}.Started(), Age: time.Hour},
		{Event: Event{Kind: Failed, Node: peer.ID{2}, Report: &Report{By: peer.ID{3}, Reach: 1}}},
		{Event: Event{Kind: Failed, Node: peer.ID{3}, Report: &Report{Reach: 2}}},
		{Event: Event{Kind: Returned, Node: peer.ID{3}, Name: "\x1b"}},
	}
}

func checkEvents(t *testing.T, events []Dated) {
	t.Helper()
	for _, e := range events {
		if !e.valid() {
			t.Errorf("it has kept %+v", e)
		}
	}
	Jobs(events)
}

func FuzzMessage(f *testing.F) {
	f.Add(rpc.Marshal(Message{Push: &Push{Serial: 1, Events: fuzzEvents(), Offer: []fingerprint{1}, Child: true}}))
	f.Add(rpc.Marshal(Message{Ack: &Ack{Serial: 1, Want: []fingerprint{1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Message
		if rpc.Unmarshal(data, &m) != nil {
			return
		}
		r := founder()
		r.Member(epoch, host(2), false)
		r.Receive(epoch, host(2).ID, Message{Push: &Push{Child: true}})
		for _, later := range []time.Duration{0, returnWait, 2 * absentWait} {
			r.Step(epoch.Add(later))
			r.Receive(epoch.Add(later), host(2).ID, m)
		}
		r.Step(epoch.Add(time.Hour))
		checkEvents(t, r.Events())
	})
}

func FuzzPage(f *testing.F) {
	f.Add(rpc.Marshal(Page{Events: fuzzEvents()}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var page Page
		if rpc.Unmarshal(data, &page) != nil {
			return
		}
		var reader Reader
		checkEvents(t, reader.Add(epoch, page))
		if again := reader.Add(epoch, page); len(again) > 0 {
			t.Errorf("%v is news twice", again)
		}
	})
}

// A node that was stopped learns that its child had given it up only after the child is back.
func TestAChildThatFailsForAMomentGetsNewsAtOnce(t *testing.T) {
	parent, child := founder(), NewReplica(host(2))
	child.Member(epoch, host(1), false)
	child.Join(epoch)
	parent.Member(epoch, host(2), false)
	talk(epoch, parent, child)
	failed := host(2)
	failed.State = discovery.Failed
	parent.Member(epoch, failed, false)
	parent.Member(epoch, host(2), false)
	parent.Record(epoch, Job{ID: "j"}.Started())
	if talk(epoch.Add(time.Second), parent, child); len(Jobs(child.Events())) != 1 {
		t.Errorf("the child has %v", child.Events())
	}
}

func TestADetachedJobEndsAsItsLeaderKnows(t *testing.T) {
	job, now := Job{ID: "job", Detached: true}, epoch
	leader, other := founder(), NewReplica(host(2))
	other.Member(now, host(1), false)
	other.Join(now)
	leader.Member(now, host(2), false)
	leader.Record(now, job.Started())
	agreeOn := func(state, cause string) {
		t.Helper()
		now = now.Add(time.Second)
		talk(now, leader, other)
		for _, r := range []*Replica{leader, other} {
			jobs := Jobs(r.Events())
			if j := jobs[0]; len(jobs) != 1 || j.State() != state || j.End != nil && j.End.Cause != cause {
				t.Fatalf("%s has %+v with the end %+v, want it %s: %s", r.self.name, jobs, j.End, state, cause)
			}
		}
	}
	agreeOn("running", "")
	other.Reconcile(now, nil)
	other.Reconcile(now.Add(lostAfter/2), map[string]Known{job.ID: {}})
	now = now.Add(lostAfter)
	other.Reconcile(now, nil)
	agreeOn("running", "")
	now = now.Add(lostAfter)
	other.Reconcile(now, nil)
	agreeOn("failed", LostCause)

	leader.Reconcile(now, map[string]Known{job.ID: {Leads: true}})
	agreeOn("running", "")

	// The sides of a partition each give it an end, and the later one is the leader's.
	other.Record(now, job.Ended(errors.New("too few nodes")))
	leader.Record(now.Add(time.Millisecond), job.Ended(nil))
	agreeOn("failed", "too few nodes")
	succeeded := map[string]Known{job.ID: {Leads: true, End: new(job.Ended(nil))}, "of an earlier cluster": {Leads: true}}
	leader.Reconcile(now, succeeded)
	agreeOn("succeeded", "")
	if leader.Reconcile(now, succeeded); talk(now.Add(time.Second), leader, other) > 0 {
		t.Error("a history that is right has been corrected")
	}
}
