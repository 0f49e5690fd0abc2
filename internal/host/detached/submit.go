package detached

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// maxDriven bounds the jobs that a host may be given while it drives others.
	maxDriven = 64
	// listingEvery is how often a host looks whether a new job has begun.
	listingEvery = 10 * time.Millisecond
)

// serveSubmit starts a job, and replies once it has begun and other hosts have copies. If it
// fails before it begins, the caller gets the outcome, and nobody keeps it.
func (s *Server) serveSubmit(ctx context.Context, sub submission, caller rpc.Member[submitReply, rpc.None]) {
	defer context.AfterFunc(s.work.Life, caller.Close)()
	reply, err := s.submit(ctx, sub, caller.Conn)
	if err != nil {
		reply.Error = err.Error()
	}
	caller.Send(reply)
}

func (s *Server) submit(ctx context.Context, sub submission, uploads io.Reader) (reply submitReply, err error) {
	done, err := s.work.Admit(sub.Job)
	if err != nil {
		return reply, err
	}
	defer done()
	if err := s.admit(sub.Job); err != nil {
		return reply, err
	}
	batch := s.store.Batch(sub.Job)
	r, err := s.takeFiles(ctx, batch, &sub, uploads)
	var a *attempt
	s.do(func() {
		if batch.Close(); err != nil {
			s.store.Keep(sub.Job, nil)
			return
		}
		s.table.Submit(r)
		if a = s.attempts[r.Job]; a == nil {
			s.table.Withdraw(r.Job)
		}
	})
	if a == nil {
		return reply, cmp.Or(err, host.ErrLeaving)
	}

	begun := s.awaitListing(ctx, a)
	err = host.ErrLeaving // if the server has closed
	s.do(func() {
		switch outcome := s.table.View(r.Job).Record.Outcome; {
		case begun || outcome != nil && (outcome.Code == 0 || outcome.JSON != nil):
			if err = s.table.Confirm(r.Job); err == nil {
				if s.node.History().Record(historyOf(r).Started()); outcome != nil {
					s.recordEnd(*s.table.View(r.Job).Record)
				}
			}
		case outcome != nil:
			reply.Failed, err = &Failure{*outcome, a.log.Since(0)}, nil
		case s.work.Leaving.Err() == nil:
			reply.Failed, err = &Failure{record.Outcome{Code: 1, Error: "the job's process has ended before the job began"}, a.log.Since(0)}, nil
		}
		if err != nil || reply.Failed != nil {
			s.table.Withdraw(r.Job)
		}
	})
	if err != nil || reply.Failed != nil {
		return reply, err
	}
	return reply, s.mu.Await(ctx, func() bool {
		c := s.table.Copying(r.Job)
		reply.Copies = Copies{1 + c.Have, c.Refusal}
		return c.Have == c.Wanted
	})
}

func (s *Server) admit(job string) (err error) {
	s.do(func() {
		if s.table.View(job).Job != "" {
			err = fmt.Errorf("there is a job %s already", job)
		} else if len(s.attempts) >= maxDriven {
			err = fmt.Errorf("refused: the member drives %d detached jobs already", maxDriven)
		}
	})
	return err
}

// takeFiles stores the files of a job, from the caller and from this host's own disk, and returns its record.
func (s *Server) takeFiles(ctx context.Context, batch *store.Batch, sub *submission, uploads io.Reader) (record.Record, error) {
	defer sub.Close()
	r := record.Record{Job: sub.Job, Member: s.node.Name(), MemberID: s.self, Spec: record.Spec{App: sub.App, User: sub.User, Priority: sub.Priority, Args: sub.Args, Sweep: sub.Sweep}}
	if sub.Paths != nil {
		r.Spec.Home = new(s.self)
		if err := sub.addPaths(ctx, *sub.Paths); err != nil {
			return r, err
		}
	}
	r.Spec.Output, r.Spec.CheckpointDir, r.LeftFolder = sub.Output, sub.CheckpointDir, sub.LeftFolder
	release, err := s.reserve(sub.Bytes())
	if err != nil {
		return r, err
	}
	defer release()
	for _, u := range sub.Uploads {
		contents := io.LimitReader(uploads, u.Size)
		if u.file != nil {
			contents = u.file.Raw()
		}
		blob, err := batch.Add(ctx, contents)
		if err == nil && blob.Size != u.Size {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return r, fmt.Errorf("cannot store %s: %w", u.Name, files.WithoutPath(err))
		}
		switch file := (record.File{Name: u.Name, Blob: blob}); u.Kind {
		case kindBuild:
			r.Spec.Builds = append(r.Spec.Builds, file)
		case kindCheckpoint:
			r.Checkpoints = append(r.Checkpoints, file)
		default:
			if r.Spec.Inputs = append(r.Spec.Inputs, file); u.Replaced && r.Spec.Output != nil {
				r.Spec.Output.Input = &blob
			}
		}
	}
	return r, nil
}

// awaitListing reports whether the job has begun: the cluster lists it, and so its command
// line and its inputs have passed their checks. It gives up when the process has ended.
func (s *Server) awaitListing(ctx context.Context, a *attempt) bool {
	for tick := time.Tick(listingEvery); ; {
		select {
		case <-tick:
			if _, listed := s.node.Control().Driver(a.job); listed {
				return true
			}
		case <-a.done:
			return false
		case <-ctx.Done():
			return false // nobody would learn its ID
		}
	}
}
