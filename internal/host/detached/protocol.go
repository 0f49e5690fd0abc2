// Package detached runs jobs that outlive the command that started them, and every machine
// that they run on.
//
// A job is a record in the cluster (package record), with copies on several hosts' disks
// (package store). One of those hosts leads it (package replica). The leader runs its own
// executable as the job's `phx run`, and adds that process's checkpoints, output and outcome
// to the record. When the leader goes, another does the same, with --resume. So a takeover
// is the same for an app and a program.
//
//	                     The caller   A host
//	the service                       server.go, leave.go
//	starting a job       start.go     submit.go
//	running it                        attempt.go, attempt_save.go, attempt_end.go; process.go is the process's side
//	its log and outcome  follow.go    answer.go, log.go
//	its files            deliver.go   transfer.go; home.go is for --on
package detached

import (
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/rpc"
)

var (
	// From a command to a host. The bytes of a submission's uploads follow it in the stream.
	submitService = rpc.Service[submission, rpc.None, submitReply]{Name: "detached/submit"}
	lookUpMethod  = rpc.Method[string, lookUpReply]{Name: "detached/look-up"}

	// To a job's leader.
	readService   = rpc.Service[readRequest, rpc.None, readReply]{Name: "detached/read"}
	cancelMethod  = rpc.Method[string, rpc.None]{Name: "detached/cancel"}
	fetchedMethod = rpc.Method[receipt, rpc.None]{Name: "detached/fetched"}

	// Between hosts. fileService replies with an error's text, or with "" and the file's bytes.
	replicaNotice = rpc.Notice[replica.Message]{Name: "detached/replica"}
	fileService   = rpc.Service[fileRequest, rpc.None, string]{Name: "detached/file"}
	// deliverService has the host of --on write a job's files, until the caller hangs up.
	deliverService = rpc.Service[record.Record, rpc.None, deliverReply]{Name: "detached/deliver"}

	// From a job's process to its host.
	progressNotice = rpc.Notice[progress]{Name: "detached/progress"}
	pauseMethod    = rpc.Method[pause, rpc.None]{Name: "detached/pause"}
	// copiedMethod returns once another host has a file of the checkpoint folder, or there is none to take it.
	copiedMethod = rpc.Method[copyRequest, rpc.None]{Name: "detached/copied"}
)

// submission is a new job. It has Paths if they are the host's, and Output if they are the caller's.
type submission struct {
	Job, App, User string
	Priority       int
	Args           []string
	Uploads        []upload
	Paths          *Paths
	Output         *record.Output
	CheckpointDir  string
	Sweep          []byte
	LeftFolder     time.Time
}

// submitReply has Error if the host has refused the job, and Failed if the job has failed its first checks.
type submitReply struct {
	Error  string
	Failed *Failure
	Copies Copies
}

// lookUpReply has the version of a host's copy, or the zero one. Unfinished is set if the host knows
// of the job and not of its end, with or without a copy.
type lookUpReply struct {
	Version           record.Version
	Leads, Unfinished bool
}

// readRequest asks for a job's record and log. With Follow, there is another reply for each
// change, until the job ends or gets another process.
type readRequest struct {
	Job    string
	Follow bool
}

type readReply struct {
	Record record.Record
	Log    []record.Entry
}

// deliverReply says that a delivery has got further, or with Done that it has ended.
type deliverReply struct {
	Done  bool
	Error string
}

// receipt says that the user has a job's outcome, and of which kind that was.
type receipt struct {
	Job       string
	Succeeded bool
}

type fileRequest struct {
	Job  string
	Blob distribution.Blob
}

type copyRequest struct{ Job, Attempt, Name string }

type pause struct {
	Job, Attempt string
	Paused       bool
}

type progress struct {
	Job, Attempt string
	Done         float64
}
