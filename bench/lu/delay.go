//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// delay puts a proxy before each process. It is there without a delay too, so the
// shares leave out what the proxy itself takes of the two cores.
func (b bench) delay(ctx context.Context) error {
	fmt.Println("Two workers with a delay each way on every TCP link, in GFLOP/s")
	delays := []time.Duration{0, 10 * time.Millisecond, 50 * time.Millisecond}
	rates := make([][]float64, len(delays))
	for range b.rounds {
		for i, delay := range delays {
			run, err := b.solveDelayed(ctx, delay)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], run.GFLOPS)
		}
	}
	for i, delay := range delays {
		median := rig.Median(rates[i])
		fmt.Printf("  %-5v %.1f, median %.1f, %.0f%% of the undelayed rate\n", delay, rates[i], median, 100*median/rig.Median(rates[0]))
	}
	return nil
}

func (b bench) solveDelayed(ctx context.Context, delay time.Duration) (run rig.Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	p := &proxy{delay: delay}
	defer p.running.Wait()
	defer cancel()
	cluster := rig.NewCluster(ctx, b.phx)
	defer cluster.Close()

	var fronts [3]string
	var flags [3][]string
	for i := range fronts {
		var back string
		if fronts[i], back, err = p.open(ctx); err != nil {
			return run, err
		}
		flags[i] = []string{"--listen", back, "--advertise", fronts[i], "--links", "tcp"}
	}
	var nodes []*rig.Node
	var seed *rig.Node
	for i := range 2 {
		if seed, err = cluster.Join(seed, flags[i]...); err != nil {
			return run, err
		}
		seed.Addr = fronts[i]
		nodes = append(nodes, seed)
	}
	driver, err := b.drive(cluster, nodes, flags[2]...)
	if err != nil {
		return run, err
	}
	if run, err = driver.Result(); err != nil {
		return run, err
	}
	// A link that went round the proxy would have no delay. The two counts agree only roughly.
	if received := run.Nodes[0].BytesIn + run.Nodes[1].BytesIn; float64(p.carried.Load()) < received/2 {
		return run, fmt.Errorf("the nodes received %.0f bytes, and only %d passed the proxy", received, p.carried.Load())
	}
	return run, nil
}

// proxy holds back the bytes of TCP connections on loopback. It does not limit
// their rate, and unlike a long wire it does not show TCP's own windows.
type proxy struct {
	delay   time.Duration
	carried atomic.Int64
	running sync.WaitGroup
}

// open forwards connections from front to a free port, back, until ctx ends.
func (p *proxy) open(ctx context.Context) (front, back string, err error) {
	var listeners [2]net.Listener
	for i := range listeners {
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", "", err
		}
		context.AfterFunc(ctx, func() { listeners[i].Close() })
	}
	front, back = listeners[0].Addr().String(), listeners[1].Addr().String()
	p.running.Go(func() {
		for {
			near, err := listeners[0].Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", back)
			if err != nil {
				near.Close()
				continue
			}
			p.running.Go(func() { p.carry(far, near) })
			p.running.Go(func() { p.carry(near, far) })
		}
	})
	return front, back, listeners[1].Close()
}

type chunk struct {
	data [256 << 10]byte
	size int
	due  time.Time
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// carry ends when the process at either end does.
func (p *proxy) carry(to, from net.Conn) {
	inFlight := make(chan *chunk, 1024)
	defer close(inFlight)
	p.running.Go(func() {
		defer to.Close()
		for c := range inFlight {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data[:c.size]) // the other direction sees that it is gone
			chunks.Put(c)
		}
	})
	for {
		c := chunks.Get().(*chunk)
		size, err := from.Read(c.data[:])
		if err != nil {
			return
		}
		c.size, c.due = size, time.Now().Add(p.delay)
		p.carried.Add(int64(size))
		inFlight <- c
	}
}
