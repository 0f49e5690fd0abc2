package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node/guest"
	"github.com/phx-grid/phx/vnode/cell"
)

// scpDest matches scp's host:path, which would make a folder of that name on every
// member. A single letter is a Windows drive, unless a member has that name.
var scpDest = regexp.MustCompile(`^([^/\\:]+):`)

func noHostInDest(host, dest string) error {
	return usageError{fmt.Errorf("cp takes no host:path for DEST: choose the member with --on %s, or write ./%s if that is a path", host, dest)}
}

func (c *cli) cpCommand() *cobra.Command {
	var chosen choice
	var recursive bool
	cmd := &cobra.Command{
		Use:   "cp [-r] [NODE:]PATH DEST",
		Short: "Copy a file or a folder to the members, or from them",
		Long: `Copy a file, or with -r a folder, to all members at once, or to those that --on
and --where choose.

Members pass the bytes on to each other, so a copy to many takes about as long as
one. DEST is a file or a folder on each member, and a relative one starts in the
folder where the member runs. A DEST that ends in / is created as a folder.
The file appears whole and verified, or not at all. After an interruption, the
same command resumes.

NODE:PATH copies from that member to DEST on this machine. :PATH copies from all
the chosen members, each into the folder DEST/NODE.`,
		Example: `  phx cp input.dat /scratch/ --seed host:7470
  phx cp model.bin '~/models/current.bin' --where gpu=a100
  phx cp -r inputs /scratch/
  phx cp node1:/scratch/out.dat .
  phx cp -r :/scratch/logs collected`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "" || args[1] == "" {
				return errors.New("cp takes two arguments, one file or folder and the place for its copy")
			}
			return nil
		},
		RunE: stoppableVerb(func(stop *stopper, args []string) error {
			if node, path, ok := onMember(args[0]); ok {
				return c.copyFrom(stop, chosen, node, distribution.Wanted{Path: path, Recursive: recursive}, args[1])
			}
			host := scpDest.FindStringSubmatch(args[1])
			if host != nil && len(host[1]) > 1 {
				return noHostInDest(host[1], args[1])
			}
			return c.onHosts(stop, chosen, func(g guest.Guest, hosts []discovery.Member) error {
				if host != nil && slices.ContainsFunc(g.Members(), func(m discovery.Member) bool { return m.Name == host[1] }) {
					return noHostInDest(host[1], args[1])
				}
				return c.copyTo(stop.gently, g.Files, args[0], args[1], recursive, hosts)
			})
		}),
	}
	chosen.register(cmd.Flags())
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "copy a folder with all that is in it")
	return cmd
}

func (c *cli) copyTo(ctx context.Context, files *distribution.Service, file, dest string, recursive bool, hosts []discovery.Member) error {
	start := time.Now()
	view := newProgressView(c.console, "")
	send := files.Copy
	if info, err := os.Stat(file); recursive && err == nil && info.IsDir() {
		send = files.CopyFolder
	}
	p, err := send(ctx, file, dest, hosts, showCopy(view, file, len(hosts)))
	view.close()
	resume, advice := "the same command resumes the copy", ""
	if slices.ContainsFunc(p.Members, func(m distribution.MemberProgress) bool { return m.MadeDest }) {
		resume = fmt.Sprintf("some members have %s now, so copy %s/. to try again", dest, filepath.Clean(file))
		advice = "; " + resume
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted: " + resume)
	} else if err != nil {
		return err
	}
	r := newCopyResult(file, p, time.Since(start))
	if err := c.print(r); err != nil {
		return err
	}
	if r.failed > 0 {
		return fmt.Errorf("%s did not reach %d of %d members%s", file, r.failed, len(hosts), advice)
	}
	return nil
}

// The states of a member at the end of a copy.
const (
	copyWritten = "written"
	copyPresent = "present" // already, or through a member that shares its disk
	copyFailed  = "failed"
)

type copyResult struct {
	File    string       `json:"file"`
	Files   int          `json:"files"`
	Bytes   int64        `json:"bytes"`
	SHA256  string       `json:"sha256"`
	Seconds float64      `json:"seconds"`
	Members []copyMember `json:"members"`
	failed  int
}

type copyMember struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	Path    string `json:"path,omitempty"`
	Resumed int64  `json:"resumed_bytes,omitempty"`
	Error   string `json:"error,omitempty"`
}

func newCopyResult(file string, p distribution.Progress, took time.Duration) copyResult {
	r := copyResult{File: file, Files: p.Totals.Files, Bytes: p.Totals.Bytes, SHA256: fmt.Sprintf("%x", p.Blob.Sum), Seconds: took.Seconds()}
	for _, d := range p.Members {
		m := copyMember{Name: d.Member.Name, State: copyWritten, Path: d.Path, Resumed: d.Resumed}
		if d.Err != nil {
			m.State, m.Error = copyFailed, d.Err.Error()
			r.failed++
		} else if d.Kept {
			m.State = copyPresent
		}
		r.Members = append(r.Members, m)
	}
	return r
}

func (r copyResult) text() string {
	outcomes := byOutcome(r.Members, func(m copyMember) (string, string) { return m.Name, m.outcome() })
	return outcomes + fmt.Sprintf("%s (%s) is on %d of %d members after %.2f s\n",
		r.File, describeFiles(r.Files, r.Bytes), len(r.Members)-r.failed, len(r.Members), r.Seconds)
}

func describeFiles(files int, bytes int64) string {
	if files == 1 {
		return humanize.Bytes(uint64(bytes))
	}
	return fmt.Sprintf("%d files, %s", files, humanize.Bytes(uint64(bytes)))
}

func (m copyMember) outcome() string {
	switch {
	case m.State == copyFailed:
		return "failed: " + m.Error
	case m.State == copyPresent:
		return "found " + m.Path + " with the same content"
	case m.Resumed > 0:
		return "resumed and wrote " + m.Path
	}
	return "wrote " + m.Path
}

// copyFrame is the least time between two updates of a copy's progress.
const copyFrame = 100 * time.Millisecond

// showCopy returns a function that has v show a copy, as a job whose work is the mean of the
// members' bytes.
func showCopy(v *progressView, file string, hosts int) func(distribution.Progress) {
	v.started, v.shown.Nodes = true, make([]cell.NodeReport, hosts) // so that nobody is announced as having joined
	seenAt := time.Now()
	return func(p distribution.Progress) {
		if time.Since(seenAt) < copyFrame {
			return
		}
		seenAt = time.Now()
		job := cell.Progress{Unit: "B", Total: float64(p.Blob.Size), Nodes: make([]cell.NodeReport, hosts)}
		if p.Members == nil {
			job.Waiting = "the checksum of " + file
		}
		for i, d := range p.Members {
			if job.Nodes[i] = (cell.NodeReport{Name: d.Member.Name, Failed: d.Err != nil}); d.Err == nil {
				job.Done += float64(d.Have)
			}
		}
		job.Done /= float64(max(1, present(job)))
		v.update(seenAt, job)
	}
}
