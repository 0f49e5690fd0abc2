package inspect

import (
	"slices"
	"sync"
	"time"
)

const (
	// cpuWindow is the least time over which the CPU's use is averaged.
	cpuWindow = 500 * time.Millisecond
	// talkMemory is for how long a pair counts as talking after its last bytes.
	talkMemory = 10 * time.Second
)

// Meter has what a node's snapshot owes to the earlier ones. A node that nobody
// looks at measures nothing. It is safe for concurrent use.
type Meter struct {
	mu      sync.Mutex
	cpu     float64
	cpuUsed time.Duration
	cpuAt   time.Time
	talks   map[string]talked
	talksAt time.Time
}

type talked struct {
	bytes int64
	at    time.Time
}

// NewMeter returns that of a node which starts now.
func NewMeter() *Meter { return &Meter{cpuAt: time.Now(), cpuUsed: processCPU()} }

// Complete adds the process's figures to s. Of its talks, it keeps those that are
// busy now, or have lately been seen to be or to grow.
func (m *Meter) Complete(s *Snapshot, busy map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if span := now.Sub(m.cpuAt); span >= cpuWindow {
		used := processCPU()
		m.cpu, m.cpuUsed, m.cpuAt = float64(used-m.cpuUsed)/float64(span), used, now
	}
	s.Load.CPU = m.cpu

	talks, fresh := make(map[string]talked, len(s.Talks)), now.Sub(m.talksAt) < talkMemory
	s.Talks = slices.DeleteFunc(s.Talks, func(t Talk) bool {
		last := m.talks[t.To]
		if busy[t.To] || fresh && t.SentBytes != last.bytes {
			last.at = now
		}
		talks[t.To] = talked{t.SentBytes, last.at}
		return now.Sub(last.at) >= talkMemory
	})
	m.talks, m.talksAt = talks, now
}
