package sweep

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/phx-grid/phx/internal/files"
)

// MaxArgBytes is the length of the longest argument. Linux passes no more than 128 KiB in one.
const MaxArgBytes = 128_000

// scanner reads the arguments of one source.
type scanner struct {
	name      string
	input     *bufio.Reader
	delimiter []byte
	isText    bool // a byte order mark and the CR of CRLF are no part of an argument
	skipEmpty bool

	split *bufio.Scanner // nil before the first read
	count int
}

func newScanner(name string, r io.Reader, o Options) *scanner {
	return &scanner{
		name: name, input: bufio.NewReader(r), delimiter: []byte(cmp.Or(o.Delimiter, "\n")),
		isText: o.Delimiter == "", skipEmpty: o.SkipEmpty,
	}
}

func (s *scanner) begin() error {
	var r io.Reader = s.input
	first, err := s.input.Peek(1)
	if err != nil {
		return err
	}
	// The decoder waits for three bytes, and a pipe's first line may be shorter.
	if s.isText && first[0] >= 0xef {
		r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	}
	s.split = bufio.NewScanner(r)
	s.split.Buffer(nil, MaxArgBytes+len("\r")+len(s.delimiter))
	s.split.Split(s.cut)
	return nil
}

var errCarriageReturns = errors.New(`its lines end with a carriage return alone: give -d '\r', or save it with newlines`)

// cut is a [bufio.SplitFunc].
func (s *scanner) cut(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if i := bytes.Index(data, s.delimiter); i >= 0 {
		return i + len(s.delimiter), data[:i], nil
	}
	switch {
	case len(data) == 0, !atEOF && len(data) <= MaxArgBytes:
		return 0, nil, nil
	case s.isText && s.count == 0 && bytes.Contains(data[:len(data)-1], []byte("\r")):
		return 0, nil, errCarriageReturns
	case !atEOF:
		return 0, nil, nil
	}
	// After a failed read, the rest may be only the beginning of an argument.
	return len(data), data, s.split.Err()
}

// next returns the next argument, or [io.EOF].
func (s *scanner) next() (string, error) {
	arg, err := s.scan()
	for err == nil && s.skipEmpty && strings.Trim(arg, whiteSpace) == "" {
		arg, err = s.scan()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("cannot read %s: %w", s.name, files.WithoutPath(err))
	}
	return arg, err
}

func (s *scanner) scan() (string, error) {
	if s.split == nil {
		if err := s.begin(); err != nil {
			return "", err
		}
	}
	found := s.split.Scan()
	tooLong := !found && errors.Is(s.split.Err(), bufio.ErrTooLong)
	if !found && !tooLong {
		return "", cmp.Or(s.split.Err(), io.EOF)
	}
	s.count++
	arg := s.split.Text()
	if s.isText {
		arg = strings.TrimSuffix(arg, "\r")
	}
	switch {
	case tooLong, len(arg) > MaxArgBytes:
		return "", fmt.Errorf("argument %d is longer than %d bytes: if something other than %q ends the arguments, give -0 or -d", s.count, MaxArgBytes, s.delimiter)
	case strings.Contains(arg, "\x00"):
		return "", fmt.Errorf("argument %d has a NUL byte: give -0 if those end the arguments; if the file is compressed, or UTF-16 without a byte order mark, save it as UTF-8", s.count)
	}
	return arg, nil
}
