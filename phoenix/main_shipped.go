package phoenix

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// meetTimeout bounds the first process's wait for news of the others, of which one may have gone again.
	meetTimeout = 2 * time.Second
	// exitTimeout bounds the leave from a job that is over.
	exitTimeout  = 2 * time.Second
	holdingEvery = time.Second
)

var (
	errJobOver = errors.New("the job is over")
	errLeft    = errors.New("the process's node has left the cluster")
	errClosed  = errors.New("the program has closed its node: leave that to phoenix.Main")
)

// shipped is a process that phx has started. Its goroutines end with the process.
type shipped struct {
	phx *rpc.Stream[parentconn.Report, parentconn.Order]
	// ctx is that of the program's function.
	ctx context.Context
	end context.CancelCauseFunc

	begin chan []string
	leave chan time.Duration
	over  chan struct{}
}

// runShipped returns the exit code. Errors go to phx, which knows whether they
// are news or only an echo of the job's end.
func (p Program) runShipped(phx *rpc.Stream[parentconn.Report, parentconn.Order], setup parentconn.Setup) int {
	s := &shipped{phx: phx, begin: make(chan []string, 1), leave: make(chan time.Duration, 1), over: make(chan struct{}, 1)}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	go s.obey()
	work := s.other
	if setup.First {
		work = s.first
		onSignal(func() { s.end(errInterrupted) })
	} else {
		// A batch system signals every process, and not only phx.
		onSignal(func() { offer(s.leave, setup.Node.LeaveTimeout) })
	}

	jobs := &shippedJobs{phx: phx, defaults: setup.Options}
	cfg := configOf(setup.Node)
	cfg.Role, cfg.Scope, cfg.WrapRun = discovery.Child, setup.Job, jobs.run
	if setup.First {
		cfg.JobID = setup.Job
	}
	var node *Node
	err := p.checkFolders(setup, cfg.Logger)
	if err == nil {
		node, err = p.start(s.ctx, cfg)
	}
	if err != nil {
		s.returned(err)
		return 1
	}
	phx.Send(parentconn.Report{Kind: parentconn.Joined, Member: node.inner().Net().ID().String()})
	go s.attend(node)
	if work(p, node) != nil {
		return 1
	}
	return 0
}

// checkFolders finds now what the first job on cells would refuse, perhaps hours later.
func (p Program) checkFolders(setup parentconn.Setup, log *slog.Logger) error {
	switch o := setup.Options; {
	case o.CheckpointDir != "":
		return checkpoint.CheckDir(o.CheckpointDir, o.Resume)
	case setup.First && len(p.Apps) > 0:
		return checkpoint.CheckScratch(log)
	}
	return nil
}

func configOf(n parentconn.Node) node.Config {
	return node.Config{
		Seeds: []string{n.Seed}, Listen: n.Listen, Token: n.Token, Name: n.Name, Links: n.Links, Labels: n.Labels,
		Workers: cmp.Or(n.Workers, NoWorkers), Memory: n.Memory, Zone: n.Zone, LeaveTimeout: n.LeaveTimeout,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: n.LogLevel})),
	}
}

func (s *shipped) first(p Program, node *Node) error {
	err := call(s.ctx, func() error {
		select {
		case members := <-s.begin:
			node.inner().AwaitMembers(s.ctx, meetTimeout, func(m discovery.Member) bool {
				members = slices.DeleteFunc(members, func(id string) bool { return id == m.ID.String() })
				return len(members) == 0
			})
			return p.First(s.ctx, node)
		case <-s.ctx.Done():
			return nil
		}
	})
	s.returned(err)
	<-s.over // the others end first, so that none of them sees this one go
	sayGoodbye(node)
	return err
}

func (s *shipped) other(p Program, node *Node) error {
	go func() { // without its node, the process is of no use to the job
		<-node.inner().Done()
		select {
		case <-node.Leaving():
			s.end(errLeft)
		default:
			s.end(errClosed)
		}
	}()
	err := call(s.ctx, func() error {
		if p.Others != nil {
			if err := p.Others(s.ctx, node); err != nil {
				return err
			}
		}
		<-s.ctx.Done()
		return nil
	})
	select {
	case <-node.Leaving():
		// The function's calls fail once the node has gone, which is no fault.
		err = node.Leave(context.Background())
		s.returned(err)
	default:
		s.returned(err)
		sayGoodbye(node)
	}
	return err
}

func (s *shipped) returned(err error) {
	s.phx.Send(parentconn.Report{Kind: parentconn.Returned, Failure: parentconn.FailureOf(err)})
}

// obey takes phx's orders, and ends the process when phx has died.
func (s *shipped) obey() {
	for {
		order, err := s.phx.Receive()
		if err != nil {
			os.Exit(1)
		}
		switch order.Kind {
		case parentconn.Begin:
			offer(s.begin, order.Members)
		case parentconn.Leave:
			offer(s.leave, order.Within)
		case parentconn.End:
			s.end(errJobOver)
			offer(s.over, struct{}{})
		}
	}
}

// offer drops v if an earlier value is still waiting.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// attend tells phx how much the node holds, until it is to leave. The program's
// function runs on during the leave, since it may have IDs to hand over.
func (s *shipped) attend(node *Node) {
	var told int64
	for tick := time.Tick(holdingEvery); ; {
		select {
		case <-tick:
			if held := node.inner().Held(); held != told {
				told = held
				s.phx.Send(parentconn.Report{Kind: parentconn.Held, Bytes: held})
			}
		case within := <-s.leave:
			leaveWithin(node, within)
			s.end(errLeft)
			return
		}
	}
}

// sayGoodbye spares the cluster the wait for a node that does not answer.
func sayGoodbye(node *Node) { leaveWithin(node, exitTimeout) }

func leaveWithin(node *Node, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = node.Leave(ctx) // the node keeps the result for whoever needs it
}
