package detached

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// result is larger than the buffer of an output.
var result = strings.Repeat("the result\n", 1000)

const printed = "what it has printed\n"

// endedJob is a job that has succeeded, with copies on two hosts. Its paths are in dir.
type endedJob struct {
	record.Record
	t                *testing.T
	dir              string
	leader, follower *Server
	// start adds a host.
	start func(name string, seeds ...string) *Server
}

func withEndedJob(t *testing.T, test func(*testing.T, *endedJob)) {
	cache, dir := t.TempDir(), t.TempDir()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		start := func(name string, seeds ...string) *Server {
			n, err := node.New(node.Config{Name: name, Token: clustertest.Token, Role: discovery.Host, Network: c.Host(name), Seeds: seeds})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { n.Close() })
			s := Serve(n, Config{Cache: filepath.Join(cache, name)})
			n.Attach(s)
			if err := n.Start(t.Context()); err != nil {
				t.Fatal(err)
			}
			return s
		}
		j := &endedJob{t: t, dir: dir, leader: start("a"), start: start}
		j.follower = start("b", j.leader.node.Membership().Self().Addrs...)
		j.Job, j.Term.Epoch, j.Revision = "lu-3qvdpk", 1, 2
		batch := j.leader.store.Batch(j.Job)
		defer batch.Close()
		blob, err := batch.Add(t.Context(), strings.NewReader(result))
		j.Spec = record.Spec{Output: &record.Output{Path: filepath.Join(dir, "out")}, CheckpointDir: dir}
		j.Outcome = &record.Outcome{Ended: time.Now(), Output: &blob}
		var log record.Log
		log.Write(false, []byte(printed))
		logFile, errLog := batch.Add(t.Context(), bytes.NewReader(log.Encode()))
		if j.Log = &logFile; err != nil || errLog != nil || j.leader.adopt(j.Record) != nil {
			t.Fatal("cannot store the job", err)
		}
		j.awaitCopyOn(j.follower)
		test(t, j)
	})
}

func (j *endedJob) awaitCopyOn(s *Server) {
	j.t.Helper()
	clustertest.Eventually(j.t, "a copy", func() (has bool) {
		s.do(func() { has = s.table.View(j.Job).Record != nil })
		return has
	})
}

func (j *endedJob) collect(elsewhere *datafile.Output) error {
	ctx, cancel := context.WithTimeout(j.t.Context(), time.Minute)
	defer cancel()
	_, err := (&Client{Node: j.follower.node}).Collect(ctx, j.Record, elsewhere)
	return err
}

func (j *endedJob) writeFile(path, text string, at time.Time) {
	j.t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil || os.Chtimes(path, at, at) != nil {
		j.t.Fatal("cannot write", path, err)
	}
}

func (j *endedJob) damageCopy(s *Server, text string) {
	j.writeFile(s.store.Path(j.Job, *j.Outcome.Output), text, time.Now())
}

func (j *endedJob) expect(path, want string) {
	j.t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		j.t.Errorf("%s has %.20q (%v), want %.20q", filepath.Base(path), got, err, want)
	}
}

func TestADamagedCopyIsPassedOverForAFileButNotAddedToInAPipe(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		j.damageCopy(j.leader, strings.ToUpper(result))
		var piped bytes.Buffer
		stdout, _ := datafile.Prepare("-", &piped)
		if err := j.collect(&stdout); err == nil {
			t.Errorf("no error, with %d bytes written for a result of %d", piped.Len(), len(result))
		}
		if err := j.collect(nil); err != nil {
			t.Error(err)
		}
		j.expect(j.Spec.Output.Path, result)
	})
}

func TestCopiesThatAreCutShortEndTheWait(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		j.damageCopy(j.leader, result[:5])
		j.damageCopy(j.follower, result[:5])
		if err := j.collect(nil); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v, want an error about the damage", err)
		}
	})
}

func TestAnOutputThatAMemberHasWrittenIsNotWrittenOverNewerWork(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		j.Spec.Home, j.Delivery = &peer.ID{9}, record.AtHome
		for _, file := range []struct {
			text, want string
			age        time.Duration
		}{{"newer work", "newer work", -time.Hour}, {"an earlier result", result, time.Hour}} {
			j.writeFile(j.Spec.Output.Path, file.text, j.Outcome.Ended.Add(-file.age))
			if err := j.collect(nil); err != nil {
				t.Error(err)
			}
			j.expect(j.Spec.Output.Path, file.want)
		}
	})
}

func TestWaitLeavesAnotherJobsCheckpointsAlone(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		const other = "another job's"
		path := filepath.Join(j.dir, "phx-checkpoint-000001.ckpt")
		j.writeFile(path, other, time.Now().Add(-time.Hour))

		// The folder of --on may only have the same path as the caller's.
		j.Spec.Home, j.LeftFolder = &peer.ID{9}, time.Now()
		if err := j.collect(nil); err != nil {
			t.Error(err)
		}
		j.expect(path, other)

		// A checkpoint with a higher number would hide the other job's, and one with the same would be lost.
		j.Spec.Home, j.LeftFolder = nil, time.Time{}
		for _, name := range []string{"phx-checkpoint-000001.ckpt", "phx-checkpoint-000002.ckpt"} {
			j.Outcome = &record.Outcome{Code: 1, Output: j.Outcome.Output, Checkpoints: []record.File{{Name: name, Blob: *j.Outcome.Output}}}
			if err := j.collect(nil); err == nil || !strings.Contains(err.Error(), "another job") {
				t.Errorf("for %s, got %v", name, err)
			}
		}
	})
}

// The two sides of a partition may meet between the reading of an outcome and the mark.
func TestAFailureThatWasFetchedDoesNotCountForAResult(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		mark := func(code int) (delivery record.Delivery) {
			j.Outcome = &record.Outcome{Code: code}
			(&Client{Node: j.follower.node}).MarkFetched(t.Context(), j.Record)
			j.leader.do(func() { delivery = j.leader.table.View(j.Job).Record.Delivery })
			return delivery
		}
		if failure, success := mark(1), mark(0); failure != record.Undelivered || success != record.Fetched {
			t.Errorf("the delivery is %d after a failure, and %d after the result", failure, success)
		}
	})
}

// serveSlowly has a host send the result in ten pieces, and call before ahead of each.
func serveSlowly(s *Server, before func()) {
	fileService.Handle(s.node.Net().RPC(), func(_ context.Context, _ fileRequest, caller rpc.Member[string, rpc.None]) {
		caller.Send("")
		for piece := range slices.Chunk([]byte(result), len(result)/10) {
			before()
			_, _ = caller.Conn.Write(piece) // the caller checks what it gets
		}
	})
}

func TestAFileThatIsEditedDuringTheDownloadIsNotReplaced(t *testing.T) {
	const old, edited = "the input", "the input, edited"
	input, _ := store.Sum(t.Context(), strings.NewReader(old))
	for name, change := range map[string]func(*endedJob){
		"an input":                     func(j *endedJob) { j.Spec.Output.Input = &input },
		"an output that --on has seen": func(j *endedJob) { j.Spec.Home, j.Delivery = &peer.ID{9}, record.AtHome },
	} {
		t.Run(name, func(t *testing.T) {
			withEndedJob(t, func(t *testing.T, j *endedJob) {
				path := j.Spec.Output.Path
				j.Spec.Output = &record.Output{Path: path}
				change(j)
				j.writeFile(path, old, j.Outcome.Ended.Add(-time.Hour))
				serveSlowly(j.leader, func() { j.writeFile(path, edited, time.Now()) })
				if err := j.collect(nil); err == nil || !strings.Contains(err.Error(), "phx wait --out") {
					t.Errorf("got %v, want a refusal with advice", err)
				}
				j.expect(path, edited)
			})
		})
	}
}

func TestADeliveryAtHomeMayBeSlowButNotStandStill(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		j.Spec.Home = &j.follower.self
		outcome := *j.Outcome
		serveSlowly(j.leader, sync.OnceFunc(func() { time.Sleep(2 * homePatience) }))
		if got := j.leader.deliverAtHome(j.Record, &outcome); got != record.Undelivered || !strings.Contains(outcome.HomeError, "stood still") {
			t.Errorf("the delivery is %d, with the error %q", got, outcome.HomeError)
		}
		time.Sleep(2 * homePatience)
		j.expect(j.Spec.Output.Path, "") // it has been given up at both ends

		serveSlowly(j.leader, func() { time.Sleep(homePatience / 4) })
		if got := j.leader.deliverAtHome(j.Record, &outcome); got != record.AtHome {
			t.Errorf("the slow delivery is %d, with the error %q", got, outcome.HomeError)
		}
		j.expect(j.Spec.Output.Path, result)
	})
}
