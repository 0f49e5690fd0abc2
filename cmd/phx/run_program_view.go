package main

import (
	"bytes"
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

// programStdout returns where a program's standard output goes.
func (c *cli) programStdout() besideConsole {
	switch out := newConsole(c.stdout); {
	case c.json: // which has standard output to itself
		return besideConsole{c.console, c.console.w}
	case out.width != nil:
		return besideConsole{c.console, c.stdout}
	default: // a full pipe must not hold up the node's log
		return besideConsole{out, c.stdout}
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
	return b.write(output)
}

// writeLines writes whole lines, below any that Write has left unfinished.
func (b besideConsole) writeLines(lines []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endLine()
	_, err := b.write(lines)
	return err
}

func (b besideConsole) write(output []byte) (int, error) {
	if b.status != "" {
		_, _ = io.WriteString(b.w, b.erase()) // the console has nowhere to report to
		b.status = ""
	}
	if bytes.HasSuffix(output, []byte("\n")) {
		b.unfinished = nil
	} else if len(output) > 0 {
		b.unfinished = b.to
	}
	return b.to.Write(output)
}
