package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// loneHost is a disk and a clock. What it sends goes nowhere; the simulator tests hosts together.
type loneHost struct {
	now      time.Time
	saved    map[string]bool
	fetching []string
	driving  map[string]bool
	t        *testing.T
}

func newLoneHost(t *testing.T) (*loneHost, *Table) {
	h := &loneHost{t: t, now: time.Unix(1e9, 0), saved: map[string]bool{}, driving: map[string]bool{}}
	return h, NewTable(h, Member{ID: peer.ID{1}})
}

func (h *loneHost) Now() time.Time                   { return h.now }
func (h *loneHost) Send(peer.ID, Message)            {}
func (h *loneHost) Fetch(r record.Record, _ peer.ID) { h.fetching = append(h.fetching, r.Job) }
func (h *loneHost) Stop(job string)                  { delete(h.driving, job) }

func (h *loneHost) Save(r record.Record) error {
	h.saved[r.Job] = true
	return nil
}

func (h *loneHost) Keep(job string, records []record.Record) {
	if len(records) == 0 {
		delete(h.saved, job)
	}
}

func (h *loneHost) Drive(r record.Record) {
	if h.driving[r.Job] || r.Outcome != nil {
		h.t.Errorf("job %s is driven twice, or after its end", r.Job)
	}
	h.driving[r.Job] = true
}

func TestOnlyOldRecordsThatNobodyWaitsForAreRemoved(t *testing.T) {
	h, table := newLoneHost(t)
	for i := range MaxSettled + 4 {
		job := fmt.Sprint(i)
		table.Submit(record.Record{Job: job, Spec: record.Spec{Home: &peer.ID{9}}}) // a host that has gone
		if err := table.Confirm(job); err != nil {
			t.Fatal(err)
		}
		table.Exited(job, false, func(r *record.Record) {
			r.Outcome, r.Delivery = &record.Outcome{Ended: h.now.Add(time.Duration(i))}, min(record.Delivery(i), record.Fetched)
		})
	}
	if len(h.saved) != MaxSettled+2 || !h.saved["0"] || !h.saved["1"] || h.saved["2"] || h.saved["3"] {
		t.Errorf("the disk has %v", h.saved)
	}
}

// A follower that stored the copy after it was released would keep it for good, and wait for a leader that has none.
func TestARecordIsNotRemovedWhileACopyIsOnItsWay(t *testing.T) {
	h, table := newLoneHost(t)
	follower := peer.ID{2}
	table.Found(Member{ID: follower})
	confirmCopy := func(job string) {
		table.Receive(follower, Message{Job: job, State: State{Version: table.View(job).Record.Version()}})
	}
	for i := range MaxSettled + 1 {
		job := fmt.Sprint(i)
		table.Submit(record.Record{Job: job})
		table.Exited(job, false, func(r *record.Record) {
			r.Outcome = &record.Outcome{Ended: h.now.Add(time.Duration(i)), Canceled: i > 0}
		})
		if err := table.Confirm(job); err != nil {
			t.Fatal(err)
		}
		confirmCopy(job)
	}
	if table.Update("0", func(r *record.Record) { r.Delivery = record.Fetched }); !h.saved["0"] {
		t.Fatal("the record is removed while its follower fetches it")
	}
	confirmCopy("0")
	if table.Update("1", func(*record.Record) {}); h.saved["0"] {
		t.Error("the record stays")
	}
}

// FuzzReceive gives a host any two messages, and then takes their sender away.
func FuzzReceive(f *testing.F) {
	r := record.Record{Job: "j", Term: record.Term{Epoch: 1, Leader: peer.ID{2}}, Revision: 1}
	fetchedEarly := r
	fetchedEarly.Delivery = record.Fetched
	state := State{Version: r.Version(), Leads: true}
	f.Add(rpc.Marshal(Message{Kind: Copy, Job: "j", State: state, Record: &r}), rpc.Marshal(Message{Kind: Release, Job: "j", State: state}))
	f.Add(rpc.Marshal(Message{Kind: Copy, Job: "j", Record: &fetchedEarly}), rpc.Marshal(Message{Kind: Refusal, Job: "j"}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		h, table := newLoneHost(t)
		other := peer.ID{2}
		table.Found(Member{ID: other})
		for _, data := range [][]byte{first, second} {
			var m Message
			if rpc.Unmarshal(data, &m) == nil {
				table.Receive(other, m)
			}
		}
		for ; len(h.fetching) > 0; h.fetching = h.fetching[1:] {
			table.Fetched(h.fetching[0], nil)
		}
		table.Lost(other, true)
		h.now = h.now.Add(time.Minute)
		table.Tick()
		for _, v := range table.Views() {
			if v.Record != nil && v.Leader != (peer.ID{1}) {
				t.Errorf("the only host with a copy does not lead: %+v", v)
			}
			table.Update(v.Job, func(*record.Record) {})
		}
	})
}
