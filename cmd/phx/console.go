package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/term"
)

// console is standard error. On a terminal it keeps a status line below
// whatever else is written. It is safe for concurrent use.
type console struct {
	w io.Writer
	// width returns the terminal's columns. It is nil if w is no terminal.
	width func() int

	mu     sync.Mutex
	status string
	// unfinished is the output, if any, that a program has left within a line, as
	// a progress bar does.
	unfinished io.Writer
}

func newConsole(w io.Writer) *console {
	c := &console{w: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		c.width = func() int {
			if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
				return columns
			}
			return 80
		}
	}
	return c
}

// Write writes whole lines above the status line.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLine()
	_, err := io.WriteString(c.w, c.erase()+string(lines)+c.status)
	return len(lines), err
}

// endLine keeps what comes next from being drawn over a program's unfinished line.
func (c *console) endLine() {
	if c.unfinished != nil {
		_, _ = io.WriteString(c.unfinished, "\n") // the program's next write fails too
		c.unfinished = nil
	}
}

func (c *console) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

// setStatus replaces the status line of a terminal. "" removes it. Elsewhere it does nothing.
func (c *console) setStatus(status string) {
	if c.width == nil {
		return
	}
	// A line that wraps could not be overwritten.
	status = fmt.Sprintf("%.*s", c.width()-1, status)
	c.mu.Lock()
	defer c.mu.Unlock()
	if status != c.status && c.unfinished == nil {
		fmt.Fprint(c.w, c.erase()+status)
		c.status = status
	}
}

// erase overwrites the status line with blanks, which works on any terminal.
// Two more cover the ^C that the terminal may have echoed.
func (c *console) erase() string {
	if c.status == "" {
		return ""
	}
	return "\r" + strings.Repeat(" ", min(utf8.RuneCountInString(c.status)+2, c.width()-1)) + "\r"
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
