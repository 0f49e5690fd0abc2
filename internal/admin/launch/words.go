package launch

import (
	"strings"
	"sync"
	"unicode"
)

const maxLastBytes = 2 << 10

// lastWords keeps the end of what a process prints. It is safe for concurrent use.
type lastWords struct {
	mu   sync.Mutex
	tail []byte
}

func (w *lastWords) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tail = append(w.tail, b...)
	w.tail = w.tail[max(0, len(w.tail)-maxLastBytes):]
	return len(b), nil
}

// lines returns up to n of the last lines that are not blank, as one.
func (w *lastWords) lines(n int) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lines []string
	for line := range strings.Lines(string(w.tail)) {
		if line = strings.Trim(printable(line), ". "); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-n):], "; ")
}

// printable makes what a host has sent fit for the user's terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
