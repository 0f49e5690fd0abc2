package detached

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files"
)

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
