package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// ErrRefused reports that a host has not taken a job, so that another may be asked.
var ErrRefused = errors.New("refused")

// Job is a job to start.
type Job struct {
	ID, App  string
	Priority int
	// Args are those of phx, from the verb on.
	Args []string
	// Builds are the paths of a program's binaries, by their platforms.
	Builds map[string]string
	Paths  Paths
	// OnHost is set if the paths are on the host's disk, and not on the caller's.
	OnHost bool
	// Sweep is as in [record.Spec].
	Sweep []byte
}

// Paths are the files that a job's flags name.
type Paths struct {
	Inputs                []string
	Output, CheckpointDir string
	Resume                bool
}

// Failure is how a job has failed its first checks.
type Failure struct {
	Outcome record.Outcome
	Log     []record.Entry
}

// Copies says how safe a job is once it has begun.
type Copies struct {
	// Hosts is the number that have it on their disks, and Refusal why there are no more, if one has refused.
	Hosts   int
	Refusal string
}

// upload is a file that goes into the cluster.
type upload struct {
	Kind uploadKind
	Name string
	Size int64
	// Replaced is set for an input that is the output too.
	Replaced bool

	file *datafile.Input
}

type uploadKind int

const (
	kindBuild uploadKind = iota
	kindInput
	kindCheckpoint
)

// Submission is a job whose files are open.
type Submission struct{ submission }

// Prepare checks the files of a job as far as they are on this machine.
func Prepare(ctx context.Context, job Job) (_ *Submission, err error) {
	s := &Submission{submission{Job: job.ID, App: job.App, User: history.User(), Priority: job.Priority, Args: job.Args, Sweep: job.Sweep}}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	for platform, path := range job.Builds {
		if err := s.addUpload(ctx, kindBuild, platform, path); err != nil {
			return nil, err
		}
	}
	if job.OnHost {
		s.Paths = &job.Paths
		return s, nil
	}
	p := job.Paths
	if err := s.addPaths(ctx, p); err != nil {
		return nil, err
	}
	if p.CheckpointDir != "" {
		if err := checkpoint.CheckDir(p.CheckpointDir, p.Resume); err != nil {
			return nil, err
		}
		for _, name := range parentconn.ResumeFiles(p.CheckpointDir) {
			if !p.Resume {
				return nil, fmt.Errorf("%s has the checkpoints of an unfinished job: use --resume to continue it, or remove them", p.CheckpointDir)
			} else if err := s.addUpload(ctx, kindCheckpoint, name, filepath.Join(p.CheckpointDir, name)); err != nil {
				return nil, err
			}
			s.LeftFolder = time.Now()
		}
	}
	// `phx wait` may be run in another folder.
	if s.CheckpointDir, err = absolute(p.CheckpointDir); err == nil && s.Output != nil {
		s.Output.Path, err = absolute(p.Output)
	}
	return s, err
}

// absolute does not clean the path, as [filepath.Abs] would: ".." after a link leads elsewhere than it seems to.
func absolute(path string) (string, error) {
	if path == "" || filepath.IsAbs(path) {
		return path, nil
	}
	dir, err := os.Getwd()
	return dir + string(filepath.Separator) + path, err
}

// addPaths opens the inputs, and checks that the output can be written. It runs where the paths are.
func (s *submission) addPaths(ctx context.Context, p Paths) error {
	out, err := datafile.Prepare(p.Output, nil)
	if err != nil {
		return err
	}
	for _, name := range p.Inputs {
		if err := s.addUpload(ctx, kindInput, name, name); err != nil {
			return err
		}
		u := &s.Uploads[len(s.Uploads)-1]
		if u.Replaced = out.Replaces(u.file); u.Replaced {
			if err := out.MadeFrom(u.file); err != nil {
				return err
			}
		}
	}
	if s.CheckpointDir = p.CheckpointDir; p.Output != "" {
		s.Output = &record.Output{Path: p.Output, Gzip: out.Compressed()}
	}
	return nil
}

func (s *submission) addUpload(ctx context.Context, kind uploadKind, name, path string) error {
	file, err := datafile.Open(path)
	if err != nil {
		return err
	}
	s.Uploads = append(s.Uploads, upload{Kind: kind, Name: name, file: file})
	s.Uploads[len(s.Uploads)-1].Size, err = file.Measure(ctx)
	return err
}

// Close closes the files.
func (s *submission) Close() {
	for _, u := range s.Uploads {
		if u.file != nil {
			u.file.Close()
		}
	}
}

// Bytes returns the size of the files that go into the cluster.
func (s *submission) Bytes() (sum int64) {
	for _, u := range s.Uploads {
		sum += u.Size
	}
	return sum
}

// Start gives the job to a host. It returns once the job runs and has been copied to other
// hosts, or has failed its first checks.
func (s *Submission) Start(ctx context.Context, e *rpc.Endpoint, to peer.ID) (Copies, *Failure, error) {
	host, err := submitService.Open(ctx, e, to, s.submission)
	if err != nil {
		return Copies{}, nil, cmp.Or[error](ctx.Err(), refusedError{err})
	}
	defer host.Close()
	defer context.AfterFunc(ctx, host.Close)()
	sent := true
	stream := files.Explained(host.Conn.Write, func(err error) error {
		sent = false // a host that refuses stops reading, and its reply says why
		return err
	})
	for _, u := range s.Uploads {
		if _, err := io.Copy(stream, u.file.Raw()); !sent {
			break
		} else if err != nil {
			return Copies{}, nil, fmt.Errorf("cannot read %w", err)
		}
	}
	reply, err := host.Receive()
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case err != nil && !sent:
		err = refusedError{err}
	case err != nil:
		err = fmt.Errorf("%w while it was starting job %s, which goes on only if `phx status` lists it", err, s.Job)
	case reply.Error != "":
		err = refusedError{errors.New(reply.Error)}
	}
	return reply.Copies, reply.Failed, err
}

type refusedError struct{ error }

func (refusedError) Is(target error) bool { return target == ErrRefused }
