package detached

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files"
)

// briefEnv carries a Brief from a member to its job's process.
const briefEnv = "PHX_DETACHED"

// Brief is what a member tells the `phx run` of a job. That has the command line
// as the user typed it, and the brief replaces what was meant for the user's machine.
type Brief struct {
	Job  string
	Node Node
	// Builds are the binaries of a shipped program.
	Builds []string
	// OutcomeFile is where Conclude writes.
	OutcomeFile string
}

// Node says how the job's process joins the cluster.
type Node struct {
	Name, Seed, Listen string
	Links              []string
}

// TakeBrief returns nil unless this process runs a detached job. The processes
// that it starts get no brief.
func TakeBrief() (*Brief, error) {
	text := os.Getenv(briefEnv)
	if text == "" {
		return nil, nil
	}
	var b Brief
	if err := json.Unmarshal([]byte(text), &b); err != nil || b.Job == "" {
		return nil, fmt.Errorf("$%s is for phx's own use: unset it", briefEnv)
	}
	return &b, os.Unsetenv(briefEnv)
}

// Conclude leaves the job's result and error for the member, which adds the exit code.
func (b *Brief) Conclude(o Outcome) error {
	data, err := json.Marshal(o)
	if err == nil {
		err = files.MkdirOwn(filepath.Dir(b.OutcomeFile)) // it may have been cleaned away
	}
	if err == nil {
		err = os.WriteFile(b.OutcomeFile, data, 0o600)
	}
	return err
}
