package child

import (
	"context"
	"os"
	"os/exec"
)

// Self is [exec.CommandContext] for the program that is running. It never runs
// another file that has since been put at the program's path.
func Self(ctx context.Context, args ...string) *exec.Cmd {
	path, err := selfPath()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Args[0], cmd.Err = os.Args[0], err
	return cmd
}

// OpenSelf opens the file that [Self] runs.
func OpenSelf() (*os.File, error) {
	path, err := selfPath()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}
