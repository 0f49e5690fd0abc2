//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

type scenario struct {
	name   string
	loaded bool
	// period is as in [rig.Load].
	period time.Duration
}

// load is that of a scenario, which may have none.
type load struct {
	scenario
	thread rig.Load
}

// newLoad begins on each core in turn, so that neither rank is always the slow one.
func (s scenario) newLoad(cpus [2]int, round int) *load {
	return &load{s, rig.Load{CPUs: [2]int{cpus[round%2], cpus[1-round%2]}, Period: s.period}}
}

func (l *load) start() {
	if l.loaded {
		l.thread.Start()
	}
}

// stop ends the load, and says what it took, as the end of a list.
func (l *load) stop() (string, error) {
	share, err := l.thread.Stop()
	if share == 0 {
		return "", err
	}
	return fmt.Sprintf(", the load took %.0f%% of a core", 100*share), err
}
