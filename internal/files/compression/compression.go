// Package compression recognizes compressed files, and reads those of gzip and bzip2.
package compression

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/files"
)

// ErrUnsupported reports a format that [NewReader] knows and cannot read.
var ErrUnsupported = errors.New("only gzip and bzip2 are read")

// format is a kind of compressed file, under the name of its usual tool.
type format struct {
	name       string
	extensions []string
	// magic matches the first bytes in hexadecimal. It is nil if the format has none.
	magic *regexp.Regexp
}

// MagicBytes is how much of a file [Of] needs.
const MagicBytes = 10

// Of these, phx reads gzip and bzip2, and writes gzip. It knows the rest so that it
// neither takes their bytes for text nor writes plain text under their names.
var formats = []format{
	{"gzip", []string{".gz"}, regexp.MustCompile(`^1f8b08[01]`)},
	{"bzip2", []string{".bz2"}, regexp.MustCompile(`^425a683[1-9](314159265359|177245385090)`)},
	{"xz", []string{".xz", ".lzma"}, regexp.MustCompile(`^fd377a585a00`)},
	{"zstd", []string{".zst"}, regexp.MustCompile(`^(28b52ffd|5.2a4d18)`)},
	{"lz4", []string{".lz4"}, regexp.MustCompile(`^04224d18`)},
	{"lzip", []string{".lz"}, regexp.MustCompile(`^4c5a495001`)},
	{"zip", []string{".zip"}, regexp.MustCompile(`^504b0304`)},
	{"7z", []string{".7z"}, regexp.MustCompile(`^377abcaf271c`)},
	{"brotli", []string{".br"}, nil},
}

// ByName returns the compression that a file's name promises, or "".
func ByName(path string) string {
	for _, c := range formats {
		if slices.Contains(c.extensions, strings.ToLower(filepath.Ext(path))) {
			return c.name
		}
	}
	return ""
}

// Of returns the compression of a file that begins with head, or "".
func Of(head []byte) string {
	for _, c := range formats {
		if c.magic != nil && c.magic.MatchString(hex.EncodeToString(head)) {
			return c.name
		}
	}
	return ""
}

// NewReader returns the contents of src, and the name of its compression or "".
func NewReader(src io.Reader) (_ *bufio.Reader, name string, err error) {
	raw := bufio.NewReaderSize(src, 64<<10)
	head, err := raw.Peek(MagicBytes)
	if errors.Is(err, io.EOF) { // which a terminal says only once
		raw = bufio.NewReader(bytes.NewReader(head))
	} else if err != nil {
		return nil, "", err
	}
	switch name = Of(head); name {
	case "":
		return raw, "", nil
	case "gzip":
		plain, err := gzip.NewReader(raw)
		return bufio.NewReader(files.Explained(plain.Read, explain)), name, explain(err)
	case "bzip2":
		return bufio.NewReader(files.Explained(bzip2.NewReader(raw).Read, explain)), name, nil
	}
	return nil, name, fmt.Errorf("it is compressed with %s, and %w", name, ErrUnsupported)
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is truncated: its compressed stream ends early")
	}
	return err
}
