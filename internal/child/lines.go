package child

import (
	"bytes"
	"io"
	"unicode/utf8"
)

// maxLine is the most bytes in a line. A longer one is cut into several.
const maxLine = 64 << 10

// Lines is a writer that passes on only whole lines, so that those of several
// processes do not mix. It is not safe for concurrent use.
type Lines struct {
	w       io.Writer
	label   string
	partial []byte // the line that has not ended yet
	ready   []byte // labelled lines
}

// NewLines returns a writer that puts label before each line. Every write to w
// is one or more whole lines.
func NewLines(w io.Writer, label string) *Lines { return &Lines{w: w, label: label} }

func (l *Lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(piece, []byte("\n"))
		l.partial = append(l.partial, text...)
		rest := l.partial
		for len(rest) > maxLine {
			n := maxLine
			for n > maxLine-utf8.UTFMax+1 && !utf8.RuneStart(rest[n]) {
				n--
			}
			l.add(rest[:n])
			rest = rest[n:]
		}
		if ended {
			l.add(rest)
			rest = nil
		}
		l.partial = append(l.partial[:0], rest...)
		if len(l.ready) >= maxLine {
			if err := l.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), l.flush()
}

// Close ends a last line that has no newline. It leaves the writer below open.
func (l *Lines) Close() error {
	if len(l.partial) > 0 {
		l.add(l.partial)
		l.partial = nil
	}
	return l.flush()
}

func (l *Lines) add(line []byte) {
	l.ready = append(append(append(l.ready, l.label...), line...), '\n')
}

func (l *Lines) flush() (err error) {
	if len(l.ready) > 0 {
		_, err = l.w.Write(l.ready)
		l.ready = l.ready[:0]
	}
	return err
}
