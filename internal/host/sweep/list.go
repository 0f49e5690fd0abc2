package sweep

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

// list has the arguments of one source. They come from its scanner as they are needed, or
// once it has been stored, from a copy that can be read again and again.
type list struct {
	*scanner
	copy   *tempfile.Spool // each argument ends with a NUL
	length int
	reader *bufio.Reader
}

// store reads the whole source.
func (l *list) store() error {
	l.copy = &tempfile.Spool{}
	w := bufio.NewWriter(l.copy)
	for {
		arg, err := l.scanner.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		l.length++
		if _, err := w.WriteString(arg + "\x00"); err != nil {
			break // Flush has the error too
		}
	}
	if err := w.Flush(); err != nil {
		return fmt.Errorf("cannot keep a copy of %s: %w", l.name, err)
	}
	l.reader = bufio.NewReader(l.copy.Reader())
	return nil
}

// rewind goes back to the first argument of a stored list.
func (l *list) rewind() {
	if l.copy != nil {
		l.reader.Reset(l.copy.Reader())
	}
}

// next returns the next argument, or [io.EOF].
func (l *list) next() (string, error) {
	if l.copy == nil {
		return l.scanner.next()
	}
	arg, err := l.reader.ReadString(0)
	if err != nil {
		return "", err
	}
	return arg[:len(arg)-1], nil
}

// factor is a factor of the product: lists that advance together.
type factor struct {
	lists []*list
	// wraps makes it as long as its longest list, and not its shortest. The others begin again.
	wraps bool
}

// length is known if all lists are stored.
func (f factor) length() (n int, known bool) {
	n = f.lists[0].length
	for _, l := range f.lists {
		switch {
		case l.copy == nil:
			return 0, false
		case f.wraps:
			n = max(n, l.length)
		default:
			n = min(n, l.length)
		}
	}
	return n, true
}

// product calls visit with row followed by each combination of the factors' arguments.
// The last factor changes fastest. It stops at the first error.
func product(factors []factor, row []string, visit func(row []string) error) error {
	if len(factors) == 0 {
		return visit(row)
	}
	f := factors[0]
	for _, l := range f.lists {
		l.rewind()
	}
	length, known := f.length()
	for i := 0; i < length || !known; i++ {
		longer := row
		for _, l := range f.lists {
			if f.wraps && i%l.length == 0 {
				l.rewind()
			}
			arg, err := l.next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			longer = append(longer, arg)
		}
		if err := product(factors[1:], longer, visit); err != nil {
			return err
		}
	}
	return nil
}
