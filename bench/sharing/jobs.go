//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/cond"
)

// bench is the two hosts.
type bench struct {
	*rig.Cluster
	seed *rig.Node
	cg   string // the program's path
}

// job is the arguments of phx.
type job []string

func (b *bench) run(what string, flags []string) job {
	return append(job{"run", what, "--seed", b.seed.Addr, "--min-nodes", "2", "--checkpoint-every", "never"}, flags...)
}

func (b *bench) conjugateGradients(solves int, flags ...string) job {
	return append(b.run(b.cg, flags), "--", "-solves", fmt.Sprint(solves))
}

func (b *bench) lu(n int, flags ...string) job {
	return append(b.run("lu", flags), "--n", fmt.Sprint(n))
}

// time runs jobs at once, and returns the seconds from when the first has its nodes until
// the last has exited. That leaves out the start of processes, which would favour running at once.
func (b *bench) time(jobs ...job) (float64, error) {
	type run struct {
		began time.Time
		err   error
	}
	var processes []*rig.Process
	for _, j := range jobs {
		p, err := b.Start(j...)
		if err != nil {
			return 0, err
		}
		processes = append(processes, p)
	}
	runs := cond.Map(processes, func(p *rig.Process) run {
		err := p.Await(" runs on ")
		began := time.Now()
		return run{began, errors.Join(err, p.Wait())}
	})
	var err error
	for _, r := range runs {
		err = errors.Join(err, r.err)
	}
	return time.Since(slices.MinFunc(runs, func(x, y run) int { return x.began.Compare(y.began) }).began).Seconds(), err
}

// solveTimes runs conjugate gradients, and returns the seconds after which each solve had ended.
func (b *bench) solveTimes(cg job) ([]float64, error) {
	p, err := b.Start(append(slices.Clip(cg), "-ends")...)
	if err != nil {
		return nil, err
	}
	r, err := p.Result()
	if err != nil {
		return nil, err
	}
	var output struct{ Ends []float64 }
	err = json.Unmarshal([]byte(r.Output), &output)
	return output.Ends, err
}

// solveTimesBeside is solveTimes while another job is at work, which it then ends.
func (b *bench) solveTimesBeside(ctx context.Context, cg, other job) ([]float64, error) {
	p, err := b.Start(other...)
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = p.Signal(os.Interrupt) // it may have ended
		<-p.Exited
	}()
	if err := errors.Join(p.Await(" runs on "), cond.Sleep(ctx, time.Second)); err != nil {
		return nil, err
	}
	ends, err := b.solveTimes(cg)
	select {
	case <-p.Exited:
		return nil, errors.New("the job of lower priority has ended too soon: raise -n")
	default:
		return ends, err
	}
}
