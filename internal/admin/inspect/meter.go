package inspect

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

const (
	// cpuWindow is the least time over which the CPU's use is averaged.
	cpuWindow = 500 * time.Millisecond
	// cpuStale is the longest such time that still tells of the present. A fresh figure is
	// then measured in cpuGlimpse.
	cpuStale, cpuGlimpse = 5 * time.Second, 100 * time.Millisecond
	// activeFor is for how long a pair counts as active after its last bytes.
	activeFor = 10 * time.Second
)

// Meter works out the figures that need two snapshots: the CPU's use, and which flows
// are active. It does nothing between snapshots. It is safe for concurrent use.
type Meter struct {
	mu      sync.Mutex
	cpu     float64
	cpuUsed time.Duration
	cpuAt   time.Time
	flows   map[string]flowActivity
	flowsAt time.Time
}

type flowActivity struct {
	bytes int64
	at    time.Time
}

// NewMeter returns the meter of a node that starts now.
func NewMeter() *Meter { return &Meter{cpuAt: time.Now(), cpuUsed: processCPU()} }

// FreshenCPU measures the CPU's use anew, unless there has been a snapshot lately.
func (m *Meter) FreshenCPU(ctx context.Context) {
	m.mu.Lock()
	stale := time.Since(m.cpuAt) > cpuStale
	m.mu.Unlock()
	if used, at := processCPU(), time.Now(); stale && cond.Sleep(ctx, cpuGlimpse) == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.cpuUsed, m.cpuAt = used, at
		m.measureCPU(time.Now())
	}
}

func (m *Meter) measureCPU(now time.Time) {
	used := processCPU()
	m.cpu, m.cpuUsed, m.cpuAt = float64(used-m.cpuUsed)/float64(now.Sub(m.cpuAt)), used, now
}

// Complete adds the process's figures to s. Of its relayed flows, it keeps those that are
// busy now, or were recently busy or sending.
func (m *Meter) Complete(s *Snapshot, busy map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Sub(m.cpuAt) >= cpuWindow {
		m.measureCPU(now)
	}
	s.Load.CPU = m.cpu

	flows, fresh := make(map[string]flowActivity, len(s.RelayedFlows)), now.Sub(m.flowsAt) < activeFor
	s.RelayedFlows = slices.DeleteFunc(s.RelayedFlows, func(t RelayedFlow) bool {
		last := m.flows[t.To]
		if busy[t.To] || fresh && t.SentBytes != last.bytes {
			last.at = now
		}
		flows[t.To] = flowActivity{t.SentBytes, last.at}
		return now.Sub(last.at) >= activeFor
	})
	m.flows, m.flowsAt = flows, now
}
