//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// solve runs one job. Each system has a layout of its own.
func (s *soak) solve(system int, flags ...string) (rig.Result, error) {
	k := strconv.Itoa(system + 1)
	return s.result(append([]string{"run", "lu", "--n", strconv.Itoa(*order), "--rand", k, "--row-classes", k}, flags...))
}

// solveDetached starts a job on a new host, which then leaves or is killed, in turn.
func (s *soak) solveDetached(system int, flags ...string) (rig.Result, error) {
	count := s.drivers.left + s.drivers.killed
	host, err := s.cluster.Join(s.seed, "--name", fmt.Sprint("d", count+1))
	if err != nil {
		return rig.Result{}, err
	}
	started, err := s.solve(system, append([]string{"--detach", "--on", host.Name}, flags...)...)
	if err != nil {
		return started, err
	}
	time.Sleep(time.Duration(rand.New(rand.NewPCG(*seed, uint64(count))).Float64() * float64(*pause)))
	if count%2 == 0 {
		s.drivers.left++
		s.logf("- %s, which drives %s, is told to leave", host.Name, started.Job)
		if err = host.Signal(syscall.SIGTERM); err == nil {
			err = host.Wait()
		}
	} else {
		s.drivers.killed++
		s.logf("! %s, which drives %s, is killed", host.Name, started.Job)
		err = host.Kill()
	}
	if err != nil {
		return started, err
	}
	r, err := s.result([]string{"wait", started.Job})
	if err == nil && s.takenOver(started.Job) {
		s.takeovers++
	}
	return r, err
}

func (s *soak) takenOver(job string) bool {
	logs, err := s.cluster.Start("logs", job, "--seed", s.seed.Addr)
	return err == nil && logs.Wait() == nil && logs.Printed("takes the job over")
}

// result runs phx with its own arguments, and those of a program or a sweep.
func (s *soak) result(args []string, rest ...string) (rig.Result, error) {
	if args = append(args, "--seed", s.seed.Addr); len(rest) > 0 {
		args = append(append(args, "--"), rest...)
	}
	p, err := s.cluster.Start(args...)
	if err != nil {
		return rig.Result{}, err
	}
	// SIGQUIT puts the stacks of its goroutines into the error.
	defer time.AfterFunc(jobTimeout, func() { _ = p.Signal(syscall.SIGQUIT) }).Stop()
	return p.Result()
}
