package qsort

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// cutHeader returns an input without its header. The first line of all becomes the
// source's header. A later input has one only if it begins with the same line, so no
// other line is ever dropped.
func (s *source) cutHeader(in *io.SectionReader) (*io.SectionReader, error) {
	line, err := bufio.NewReader(io.NewSectionReader(in, 0, maxLine+1)).ReadBytes('\n')
	size := int64(len(line))
	switch line = bytes.TrimSuffix(line, newline); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, unreadable(err)
	case size == 0:
	case len(line) > maxLine:
		return nil, tooLong("the header", maxLine)
	case s.header == nil:
		s.header = slices.Concat(line, newline)
	case !bytes.Equal(bareHeader(line), bareHeader(s.header)):
		s.headerless++
		return in, nil
	}
	return io.NewSectionReader(in, size, in.Size()-size), nil
}

// bareHeader drops what depends on the program that saved a file: the byte order mark and the line's end.
func bareHeader(line []byte) []byte {
	return bytes.TrimRight(bytes.TrimPrefix(line, []byte("\ufeff")), "\r\n")
}
