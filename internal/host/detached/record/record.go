// Package record says what the cluster keeps of a detached job. record.go has the record
// itself, version.go decides which of two is the newer, log.go has what the job has
// printed, and repeats.go keeps a second attempt from printing that again.
package record

import (
	"encoding/json"
	"time"

	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/peer"
)

// Record is the state of a job. It is small, and names the job's files by their contents.
// Hosts store it as JSON. It is passed by value, so its slices and pointers are never written through.
type Record struct {
	Job  string `json:"job"`
	Spec Spec   `json:"spec"`
	Term Term   `json:"term"`
	// Revision rises with every change.
	Revision uint64 `json:"revision"`
	// Member and MemberID name the host that drives the job, or did so last.
	Member   string  `json:"member"`
	MemberID peer.ID `json:"member_id"`
	// Progress is the number of runs on cells that are done, with the last as a fraction.
	Progress float64 `json:"progress"`
	// Attempts counts the processes that were started since the job last got anywhere.
	Attempts int `json:"attempts"`
	// Unfit counts the times in a row that a host could not drive the job.
	Unfit int `json:"unfit,omitempty"`
	// Paused is set from `phx pause` until `phx resume`.
	Paused bool `json:"paused,omitempty"`
	// Checkpoints are the files that a resume needs, by their names in the checkpoint folder.
	Checkpoints []File `json:"checkpoints,omitempty"`
	// LeftFolder is when the job ceased to use [Spec.CheckpointDir], or zero. The checkpoints
	// that were there by then are its own, and are removed once it has succeeded.
	LeftFolder time.Time `json:"left_folder,omitzero"`
	// Log is an encoded [Log], or nil if nothing has been saved of it yet.
	Log *distribution.Blob `json:"log,omitempty"`
	// Outcome is nil until the job has ended.
	Outcome  *Outcome `json:"outcome,omitempty"`
	Delivery Delivery `json:"delivery"`
}

// Spec is what the user has asked for. It does not change once the job has begun.
type Spec struct {
	App      string `json:"app"`
	User     string `json:"user"`
	Priority int    `json:"priority,omitempty"`
	// Args are those of phx, from the verb on.
	Args []string `json:"args"`
	// Home is the host of --on, on whose disk the paths are. Without it they are the caller's.
	Home *peer.ID `json:"home,omitempty"`
	// Builds are the binaries of a program, by their platforms. Inputs are the files that
	// an app's flags name, in their order.
	Builds []File `json:"builds,omitempty"`
	Inputs []File `json:"inputs,omitempty"`
	// Output is the file of --out, if any.
	Output *Output `json:"output,omitempty"`
	// CheckpointDir is the folder of --checkpoint-dir, if any.
	CheckpointDir string `json:"checkpoint_dir,omitempty"`
	// Sweep is set for `phx map`, and tells `phx wait` how to report its results. Those are its checkpoints.
	Sweep []byte `json:"sweep,omitempty"`
}

// DeliversCheckpoints reports whether the user is to get the checkpoints of a job that has ended with an exit code.
func (s Spec) DeliversCheckpoints(code int) bool {
	return s.Sweep != nil || code != 0 && s.CheckpointDir != ""
}

// File is a name and its contents.
type File struct {
	Name string            `json:"name"`
	Blob distribution.Blob `json:"blob"`
}

// Output is where the user wants a job's result.
type Output struct {
	Path string `json:"path"`
	Gzip bool   `json:"gzip,omitempty"`
	// Input is set if the file is an input too. It is replaced only while it has those contents.
	Input *distribution.Blob `json:"input,omitempty"`
}

// Outcome is how a job has ended.
type Outcome struct {
	// Code is the exit code of its `phx run`.
	Code  int    `json:"code"`
	Error string `json:"error,omitempty"`
	// These say why it has failed, if it was ended from outside or its result is wrong.
	Canceled    bool `json:"canceled,omitempty"`
	FailedCheck bool `json:"failed_check,omitempty"`
	// Text and JSON are its result in both forms, if it has one.
	Text string          `json:"text,omitempty"`
	JSON json.RawMessage `json:"json,omitempty"`
	// Ended is by the clock of the host that drove it.
	Ended time.Time `json:"ended"`
	// Output is the contents for [Spec.Output], if the job has written them.
	Output *distribution.Blob `json:"output,omitempty"`
	// Checkpoints are set as [Spec.DeliversCheckpoints] says.
	Checkpoints []File `json:"checkpoints,omitempty"`
	// HomeError is why [Spec.Home] has not written those two, although it was there.
	HomeError string `json:"home_error,omitempty"`
}

// Delivery says how far an outcome has come to the user. It only rises.
type Delivery int

// The stages of a delivery.
const (
	Undelivered Delivery = iota
	AtHome               // the host of --on has written its files
	Fetched              // `phx wait` has written them, and shown the result
)

// Files returns the contents that the user is to get.
func (o *Outcome) Files() []distribution.Blob {
	if o == nil {
		return nil
	}
	blobs := blobsOf(o.Checkpoints)
	if o.Output != nil {
		blobs = append(blobs, *o.Output)
	}
	return blobs
}

// Needed returns the files that every copy of the record should have.
func (r Record) Needed() (blobs []distribution.Blob) {
	switch {
	case r.Outcome == nil:
		blobs = blobsOf(r.Spec.Builds, r.Spec.Inputs, r.Checkpoints)
	case r.Delivery == Undelivered:
		blobs = r.Outcome.Files()
	}
	if r.Log != nil {
		blobs = append(blobs, *r.Log)
	}
	return blobs
}

// IsLog reports whether b is the log. A copy does without that if it is lost, so that the result is not lost too.
func (r Record) IsLog(b distribution.Blob) bool { return r.Log != nil && *r.Log == b }

// Spare returns the files that the user has already. A host keeps them while it has room.
func (r Record) Spare() []distribution.Blob {
	if r.Delivery == Undelivered {
		return nil
	}
	return r.Outcome.Files()
}

// Settled reports whether nobody waits for the job any more, so that its record may go.
func (r Record) Settled() bool {
	return r.Delivery > Undelivered || r.Outcome != nil && r.Outcome.Canceled && len(r.Outcome.Files()) == 0
}

func blobsOf(lists ...[]File) (blobs []distribution.Blob) {
	for _, files := range lists {
		for _, f := range files {
			blobs = append(blobs, f.Blob)
		}
	}
	return blobs
}
