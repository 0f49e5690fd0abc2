package detached

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/peer"
)

// InterruptGrace is how long an interrupted job has before it is killed.
const InterruptGrace = 5 * time.Second

// job is one that runs on this member.
type job struct {
	id, member string
	// interrupt ends the job, and its cause goes into the outcome.
	interrupt context.CancelCauseFunc
	ended     chan struct{} // closed once it has an outcome
	// unsaved is set if the last save to disk has failed. The job then stays in memory.
	unsaved bool

	mu             cond.Monitor
	revision       int64 // rises with each update
	stdout, stderr tail
	outcome        *Outcome
}

// record returns the job's record, with the log's entries after a revision, and at most
// limit bytes of each output.
func (j *job) record(after int64, limit int) Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	log := slices.Concat(j.stdout.since(after, limit), j.stderr.since(after, limit))
	slices.SortFunc(log, func(a, b Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return Record{Job: j.id, Member: j.member, Revision: j.revision, Log: log, Outcome: j.outcome}
}

func (j *job) hasEnded() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.outcome != nil
}

func (j *job) writer(t *tail) child.WriterFunc {
	return func(p []byte) error {
		j.mu.Update(func() {
			j.revision++
			t.add(j.revision, t == &j.stderr, p)
		})
		return nil
	}
}

// run runs the job's process, and sets the outcome. ctx ends when the job is interrupted.
func (s *Server) run(ctx context.Context, j *job, spec Spec, caller peer.ID) {
	outcome, err := s.execute(ctx, j, spec, caller)
	if err != nil {
		outcome = Outcome{Code: 1, Error: err.Error()}
	}
	if cause := context.Cause(ctx); cause != nil && outcome.Code != 0 {
		outcome.Error = fmt.Sprintf("%v: %s", cause, outcome.Error)
	}
	j.mu.Update(func() { j.revision, j.outcome = j.revision+1, &outcome })
	close(j.ended)
}

func (s *Server) execute(ctx context.Context, j *job, spec Spec, caller peer.ID) (o Outcome, _ error) {
	outcomeFile, err := s.store.createTemp()
	if err != nil {
		return o, fmt.Errorf("the member has nowhere to keep the job's record (%w): start it with XDG_CACHE_HOME set to a folder that it may write", err)
	}
	setup := Setup{Job: j.id, Name: DriverName(j.member), Links: s.node.Config().Links, OutcomeFile: outcomeFile.Name()}
	setup.Seed, setup.Listen = host.ChildAddrs(s.node.Net().Bound())
	// The job's process creates the file anew at its end, so a killed node leaves none.
	outcomeFile.Close()
	remove := func() { _ = os.Remove(setup.OutcomeFile) } // a leftover is pruned in time
	remove()
	defer remove()

	for _, build := range spec.Builds {
		path, release, err := s.files.Fetch(ctx, build, caller)
		if err != nil {
			return o, fmt.Errorf("fetch the program: %w", err)
		}
		defer release()
		setup.Builds = append(setup.Builds, path)
	}
	text, _ := json.Marshal(setup) // it has only strings
	cmd := child.Self(context.Background(), spec.Args...)
	cmd.Env = append(os.Environ(), token.Env+"="+s.node.Config().Token, setupEnv+"="+string(text))
	cmd.Stdout, cmd.Stderr = j.writer(&j.stdout), j.writer(&j.stderr)
	p, err := child.Start(cmd)
	if err != nil {
		return o, fmt.Errorf("the member cannot run its own executable: %w", err)
	}
	defer context.AfterFunc(s.work.Life, p.Kill)()
	defer context.AfterFunc(ctx, func() { p.Stop(syscall.SIGINT, InterruptGrace) })()
	exit := p.Wait()

	if data, err := readOwn(setup.OutcomeFile); err != nil || json.Unmarshal(data, &o) != nil {
		return o, fmt.Errorf("the job's process has given no outcome (%v): `phx logs %s` may say why", exit, j.id)
	}
	if o.Code = exit.Code; exit.Code != 0 {
		o.Error = cmp.Or(o.Error, exit.String())
	}
	return o, nil
}

// setupEnv carries a Setup from a member to its job's process.
const setupEnv = "PHX_DETACHED"

// Setup is what a member tells the `phx run` of a job. That process has the command line
// as the user typed it, and the setup replaces what was meant for the user's machine.
type Setup struct {
	Job string
	// Name, Seed, Listen and Links are for the process's node.
	Name, Seed, Listen string
	Links              []string
	// Builds are the binaries of a shipped program.
	Builds []string
	// OutcomeFile is where WriteOutcome writes.
	OutcomeFile string
}

// DriverName returns the name of the node that drives a job which is detached on a member.
func DriverName(member string) string { return fmt.Sprintf("%.50s.run", member) }

// TakeSetup returns nil unless this process runs a detached job. The processes
// that it starts get no setup.
func TakeSetup() (*Setup, error) {
	text := os.Getenv(setupEnv)
	if text == "" {
		return nil, nil
	}
	var s Setup
	if err := json.Unmarshal([]byte(text), &s); err != nil || s.Job == "" {
		return nil, fmt.Errorf("$%s is for phx's own use: unset it", setupEnv)
	}
	return &s, os.Unsetenv(setupEnv)
}

// WriteOutcome leaves the job's result and error for the member, which adds the exit code.
func (s *Setup) WriteOutcome(o Outcome) error {
	data, err := json.Marshal(o)
	if err == nil {
		err = files.MkdirOwn(filepath.Dir(s.OutcomeFile)) // it may have been cleaned away
	}
	if err == nil {
		err = os.WriteFile(s.OutcomeFile, data, 0o600)
	}
	return err
}
