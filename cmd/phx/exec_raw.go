package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/phx-grid/phx/discovery"
)

// exitUnknown is the exit code of `phx exec --raw` if it has none of the command's to pass on, as for ssh.
const exitUnknown = 255

// raw connects the command on one member to this process's input, output and exit code.
func (x *execution) raw(hosts []discovery.Member) error {
	if len(hosts) > 1 {
		return usageError{fmt.Errorf("--raw is for one member, and %d are chosen: name one with --on", len(hosts))}
	}
	return x.untilKilled(func() error {
		exit, err := x.run(hosts[0], os.Stdin, x.stdout, besideConsole{x.console, x.console.w})
		if err != nil {
			return fmt.Errorf("on %s: %w", hosts[0].Name, err)
		} else if exit.Code != 0 {
			return quietError(exit.Code)
		}
		return nil
	})
}

// rawError tells a failure of phx from one of the command.
func rawError(err error) error {
	if _, exited := errors.AsType[quietError](err); err == nil || exited || exitCode(err) == exitUsage {
		return err
	}
	return relayedError{err, exitUnknown}
}
