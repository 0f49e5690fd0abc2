package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node/guest"
)

const (
	// maxHostsAsked bounds the hosts that a job is offered to, if they refuse it.
	maxHostsAsked = 16
	// notableUpload is the size from which a user is told why the start takes a while.
	notableUpload = 64 << 20
)

// inputAnnotation marks the flags that name a job's input files. Its output is that of --out.
const inputAnnotation = "input"

func markInputs(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{inputAnnotation: nil}
	}
}

// mapInputs replaces each name of an input, in an order that is the same in every process.
func mapInputs(flags *pflag.FlagSet, replace func(name string) string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, isInput := flag.Annotations[inputAnnotation]; !isInput || flag.Value.String() == "" {
			return
		}
		if names, repeats := flag.Value.(*fileNames); repeats {
			for i, name := range *names {
				(*names)[i] = replace(name)
			}
		} else {
			replaceName(flag, replace(flag.Value.String()))
		}
	})
}

// replaceName sets a flag that names one file, although the user has set it already.
func replaceName(flag *pflag.Flag, name string) {
	_ = flag.Value.(*single).Value.Set(name) // a string takes any value
}

// paths returns the files that a job's flags name.
func (f *runFlags) paths(flags *pflag.FlagSet) detached.Paths {
	p := detached.Paths{CheckpointDir: f.job.CheckpointDir, Resume: f.job.Resume}
	p.Output, _ = flags.GetString("out") // a program has no such flag
	mapInputs(flags, func(name string) string {
		p.Inputs = append(p.Inputs, name)
		return name
	})
	return p
}

func (f *runFlags) checkDetach(flags *pflag.FlagSet) error {
	switch p := f.paths(flags); {
	case !f.detach:
		return errors.New("--on goes with --detach; to choose the nodes that work on a job, use --where")
	case f.on != "" && slices.ContainsFunc(p.Inputs, isDescriptor):
		return errors.New("with --on, a job has no standard input, nor any other descriptor of yours: name a file on that member")
	case isDescriptor(p.Output), flags.Changed("in") && p.Output == "":
		return errors.New("only the end of what a detached job prints is kept: give --out a file")
	}
	return nil
}

// detachable gives the verb of a job the meaning of --detach. The same command line is
// run by the user, and then by each host that drives the job.
func (c *cli) detachable(f *runFlags, attached runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		isProgram := cmd.HasSubCommands()
		f.app = cmd.Name()
		switch setup, err := detached.TakeSetup(); {
		case err != nil:
			return err
		case setup != nil:
			c.applySetup(setup, f, cmd.Flags())
			return c.detached.finish(attached(cmd, args))
		case !f.detach && f.on == "" || isProgram && checkProgram(cmd, args) != nil:
			return attached(cmd, args)
		}
		if err := f.checkDetach(cmd.Flags()); err != nil {
			return usageError{err}
		}
		return stoppableVerb(func(stop *stopper, args []string) error {
			job := detached.Job{App: cmd.Name(), Priority: f.job.Priority, Args: c.args, Paths: f.paths(cmd.Flags()), OnHost: f.on != ""}
			if !isProgram {
				return c.detach(stop, f, job, "")
			}
			job.App = program.Name(args[0])
			return c.detach(stop, f, job, args[0])
		})(cmd, args)
	}
}

type detachResult struct {
	Job string `json:"job"`
	On  string `json:"on"`
}

func (r detachResult) text() string { return r.Job + "\n" }

// detach is the user's side. path is that of a program, or "" for an app of phx's own.
func (c *cli) detach(stop *stopper, f *runFlags, job detached.Job, path string) error {
	job.ID = engine.NewJobID(job.App)
	err := c.asGuest(stop, f.node.Listen, func(g guest.Guest, members []discovery.Member) error {
		var names []string
		if f.on != "" {
			names = []string{f.on}
		}
		hosts, err := guest.Choose(members, names, nil)
		if err != nil {
			return err
		}
		if path != "" {
			members = slices.DeleteFunc(members, func(m discovery.Member) bool { return !m.Matches(f.job.Where) })
			var discard func()
			if job.Builds, discard, err = guest.BuildProgram(stop.gently, path, append(members, hosts[0]), func(news string) { c.console.printf("%s", news) }); err != nil {
				return err
			}
			defer discard()
		}
		submission, err := detached.Prepare(stop.gently, job)
		if err != nil {
			return err
		}
		defer submission.Close()
		if size := submission.Bytes(); size >= notableUpload {
			c.console.printf("copying %s into the cluster", humanize.IBytes(uint64(size)))
		}
		var refusals []string
		for _, host := range inOrderOfAsking(hosts, job.Builds) {
			copies, failure, err := submission.Start(stop.gently, g.Net().RPC(), host.ID)
			switch {
			case errors.Is(err, detached.ErrRefused):
				refusals = append(refusals, fmt.Sprintf("on %s: %v", host.Name, err))
			case err != nil:
				return err
			case failure != nil:
				return c.showFailedStart(host.Name, *failure)
			default:
				c.console.printf("%s drives the job; `phx wait %s` prints its result", host.Name, job.ID)
				c.noteCopies(copies)
				return c.print(detachResult{job.ID, host.Name})
			}
		}
		return errors.New(strings.Join(refusals, "; "))
	})
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted: job %s is ended too, unless `phx status` lists it", job.ID)
	}
	return err
}

// inOrderOfAsking spreads jobs over the hosts. Those that are in reach and can run the job come first.
func inOrderOfAsking(hosts []discovery.Member, builds map[string]string) []discovery.Member {
	rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	var best, rest []discovery.Member
	for _, m := range hosts {
		if m.State == discovery.Alive && (len(builds) == 0 || builds[m.Platform] != "") {
			best = append(best, m)
		} else {
			rest = append(rest, m)
		}
	}
	return slices.Concat(best, rest)[:min(len(hosts), maxHostsAsked)]
}

func (c *cli) noteCopies(copies detached.Copies) {
	switch {
	case copies.Refusal != "":
		c.console.printf("only %s a copy of it: %s", english.Plural(copies.Hosts, "host has", "hosts have"), copies.Refusal)
	case copies.Hosts == 1:
		c.console.printf("no other host has a copy of it until one joins")
	}
}

// showFailedStart shows what a job that never began has printed, and returns its error.
func (c *cli) showFailedStart(host string, failure detached.Failure) error {
	var log []byte
	for _, e := range failure.Log {
		log = append(log, e.Text...)
	}
	// The last line is the error again.
	before, _, _ := strings.Cut("\n"+string(log), "\nphx: ")
	if before = strings.TrimSpace(before); before != "" {
		c.console.printf("%s", before)
	}
	err := fmt.Errorf("on %s: %s", host, failure.Outcome.Error)
	if failure.Outcome.Code == exitUsage {
		return usageError{err}
	}
	return err
}

// isDescriptor reports whether path names an open file of this process, and not one on a disk.
func isDescriptor(path string) bool {
	_, named := files.DescriptorAt(path)
	return named || path == "-"
}
