package program

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/phx-grid/phx/internal/host/program/parentconn"
)

// inspect returns the platform of a binary that calls phoenix.Main, without
// running it. Its errors continue a sentence that begins with the file's name.
func inspect(path string) (platform string, err error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer f.Close()
	info, err := buildinfo.Read(f)
	if err != nil {
		return "", notGo(f)
	}
	switch stamped, err := contains(f, parentconn.Stamp()); {
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", err)
	case !stamped:
		return "", errors.New("never calls phoenix.Main: `phx new DIR` writes a program that does, and `phx exec` runs any command")
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return settings["GOOS"] + "/" + settings["GOARCH"], nil
}

// notGo guesses what the user took for a program.
func notGo(f *os.File) error {
	head := make([]byte, 8)
	n, _ := f.ReadAt(head, 0) // a short file is none of these
	switch head := string(head[:n]); {
	case strings.HasSuffix(f.Name(), ".go"):
		return errors.New("is a source file: give its package's folder, or a binary")
	case strings.HasPrefix(head, "#!"):
		return errors.New("is a script, and not a Go program that calls phoenix.Main: `phx exec` runs any command")
	case head == "!<arch>\n":
		return errors.New("is a library: a program is a package main")
	}
	return errors.New("is not a Go program that calls phoenix.Main: `phx exec` runs any command")
}

const scanBytes = 1 << 20

// contains looks through r, a window at a time.
func contains(r io.ReaderAt, needle []byte) (bool, error) {
	window := make([]byte, scanBytes+len(needle))
	for at := int64(0); ; at += scanBytes {
		n, err := r.ReadAt(window, at)
		switch {
		case bytes.Contains(window[:n], needle):
			return true, nil
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
	}
}
