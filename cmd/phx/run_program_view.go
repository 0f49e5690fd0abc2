package main

import (
	"io"

	"github.com/phx-grid/phx/vnode/cell"
)

// programView shows a program's wait for its nodes, and then each of its jobs on cells.
type programView struct {
	console *console
	folder  string
	job     string
	view    *progressView
	// checkpointed is set once a job has had one, which is no news in the next.
	checkpointed bool
}

// onProgress takes the zero Progress for the end of what it shows.
func (v *programView) onProgress(p cell.Progress) {
	if p.Job == "" && p.Waiting == "" {
		v.close()
		return
	}
	if v.view == nil || p.Job != v.job {
		v.job, v.view = p.Job, newProgressView(v.console, v.folder)
		v.view.introduced, v.view.checkpointsTold = true, v.checkpointed
	}
	v.checkpointed = v.checkpointed || p.Checkpoints > 0
	v.view.onProgress(p)
}

func (v *programView) close() {
	if v.view != nil {
		v.view.close()
		v.view = nil
	}
}

// programStreams returns where a program's output goes.
func (c *cli) programStreams() (stdout, stderr io.Writer) {
	stderr = besideConsole{c.console, c.console.w}
	switch out := newConsole(c.stdout); {
	case c.json: // which has standard output to itself
		return stderr, stderr
	case out.width != nil:
		return besideConsole{c.console, c.stdout}, stderr
	default: // a full pipe must not hold up the node's log
		return besideConsole{out, c.stdout}, stderr
	}
}

// besideConsole writes to what may be a console's terminal, and not only whole
// lines. The status line gives way until it is next set.
type besideConsole struct {
	*console
	to io.Writer
}

func (b besideConsole) Write(output []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status != "" {
		_, _ = io.WriteString(b.w, b.erase()) // the console has nowhere to report to
		b.status = ""
	}
	return b.to.Write(output)
}
