package child

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// maxLine is the most bytes in a line. A longer one is cut into several.
	maxLine = 64 << 10
	// drawPause is the silence after which a progress bar counts as drawn. Most
	// begin each drawing with a carriage return, so nothing marks its end.
	drawPause = 200 * time.Millisecond
)

// Lines is a writer that passes on only whole lines, so that those of several
// processes do not mix. A line ends with LF, CRLF or CR, and is passed on with LF.
// So each drawing of a progress bar is a line, and overwrites nobody else's.
type Lines struct {
	w     io.Writer
	label string

	mu      sync.Mutex
	partial []byte // the line that has not ended yet
	ready   []byte // labelled lines
	redrawn bool   // there has been a CR since the last LF
	drawn   bool   // a line has been passed on since the last LF
	pause   *time.Timer
	err     error // of a write to w
}

// NewLines returns a writer that puts label before each line. Every write to w
// is one or more whole lines. Until Close, one may also come from another goroutine.
func NewLines(w io.Writer, label string) *Lines { return &Lines{w: w, label: label} }

func (l *Lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pause != nil {
		l.pause.Stop()
	}
	for rest := p; len(rest) > 0 && l.err == nil; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			l.buffer(rest)
			break
		}
		l.buffer(rest[:end])
		if l.endLine(); rest[end] == '\n' && !l.drawn {
			l.add(nil) // an empty line
		}
		l.redrawn = rest[end] == '\r'
		l.drawn = l.drawn && l.redrawn
		if rest = rest[end+1:]; len(l.ready) >= maxLine {
			l.flush()
		}
	}
	if l.flush(); l.err != nil {
		return 0, l.err
	}
	if l.redrawn && len(l.partial) > 0 {
		l.pause = time.AfterFunc(drawPause, func() { _ = l.Close() }) // the next call reports it
	}
	return len(p), nil
}

// Close ends a last line that has no newline. It leaves the writer below open.
func (l *Lines) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLine()
	l.flush()
	return l.err
}

// buffer adds text to the line that has not ended yet.
func (l *Lines) buffer(text []byte) {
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
	l.partial = append(l.partial[:0], rest...)
}

func (l *Lines) endLine() {
	if len(l.partial) > 0 {
		l.add(l.partial)
		l.partial, l.drawn = l.partial[:0], true
	}
}

func (l *Lines) add(line []byte) {
	l.ready = append(append(append(l.ready, l.label...), line...), '\n')
}

func (l *Lines) flush() {
	if len(l.ready) > 0 && l.err == nil {
		_, l.err = l.w.Write(l.ready)
	}
	l.ready = l.ready[:0]
}

// WriterFunc is a writer that hands all of each write to a function.
type WriterFunc func(p []byte) error

func (f WriterFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// TailBytes is how much a [Tail] keeps.
const TailBytes = 4 << 10

// Tail is a writer that keeps the end of a process's output, to tell why the process
// has failed. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool // whether earlier bytes have been dropped
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > TailBytes {
		t.text, t.cut = t.text[len(t.text)-TailBytes:], true
	}
	return len(p), nil
}

// String leaves out a first line that has lost its beginning, unless it is the only one.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(t.text))
	if _, rest, found := strings.Cut(text, "\n"); found && t.cut {
		return rest
	}
	return text
}
