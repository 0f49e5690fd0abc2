package main

import (
	"errors"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/detached"
)

func (c *cli) logsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of a detached job",
		Long: `Print what a detached job has written to standard output and standard error,
each to the same one here. Its result is for phx wait to print.`,
		Example: "  phx logs lu-3qvdpk --follow --seed host:7470",
		Args:    oneArg("the ID of a job"),
		RunE: stoppableVerb(func(stop *stopper, args []string) error {
			read := func(stdout, stderr io.Writer) error {
				return c.withJob(stop, args[0], func(client *detached.Client) error {
					_, err := client.Read(stop.gently, args[0], follow, c.logWriter(stdout, stderr))
					return err
				})
			}
			if !c.json {
				return read(c.stdout, c.console)
			}
			var printing sync.Mutex
			lines := func(stream string) *child.Lines {
				return eachLine(func(line string) error {
					printing.Lock()
					defer printing.Unlock()
					return c.print(outputLine{Stream: stream, Line: line})
				})
			}
			stdout, stderr := lines("stdout"), lines("stderr")
			return errors.Join(read(stdout, stderr), stdout.Close(), stderr.Close())
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the job has ended")
	return cmd
}
