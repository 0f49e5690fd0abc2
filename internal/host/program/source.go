package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/child"
)

// Source is where the builds of a program come from.
type Source struct {
	folder   string // of a package, if there is one
	opened   time.Time
	binaries map[string]string // by platform
}

// Open takes the folder of a package, or a binary for each platform.
func Open(paths ...string) (Source, error) {
	s := Source{binaries: map[string]string{}}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return s, fmt.Errorf("cannot run %s: %w", path, errors.Unwrap(err))
		case info.IsDir():
			return Source{folder: path, opened: time.Now()}, nil
		case !info.Mode().IsRegular():
			return s, fmt.Errorf("%s is neither a file nor a folder", path)
		}
		platform, err := inspect(path)
		if err != nil {
			return s, fmt.Errorf("%s %w", path, err)
		}
		if s.binaries[platform], err = filepath.Abs(path); err != nil {
			return s, err
		}
	}
	return s, nil
}

// Platforms returns those of the binaries. A package has none.
func (s Source) Platforms() []string { return slices.Sorted(maps.Keys(s.binaries)) }

// Has reports whether there is a binary for the platform, or may be once it is built.
func (s Source) Has(platform string) bool { return s.folder != "" || s.binaries[platform] != "" }

// Build returns the path of the binary for a platform, which is valid until
// discard. notify gets a message before a build, which may take a while.
func (s Source) Build(ctx context.Context, platform string, notify func(string)) (path string, discard func(), err error) {
	switch {
	case !s.Has(platform):
		return "", nil, fmt.Errorf("it is %s, and the program is built only for %s",
			platform, strings.Join(s.Platforms(), " and "))
	case s.folder == "":
		return s.binaries[platform], func() {}, nil
	}
	notify(fmt.Sprintf("building %s for %s", s.folder, platform))
	dir, err := tempfile.ExecDir()
	if err == nil {
		dir, err = os.MkdirTemp(dir, "phx-build-")
	}
	if err != nil {
		return "", nil, err
	}
	discard = func() { _ = os.RemoveAll(dir) } // the system clears its temporary folder in the end
	if path, err = compile(ctx, s.folder, platform, dir); err != nil {
		discard()
		return "", nil, err
	}
	return path, discard, nil
}

// maxNameBytes keeps a job's ID short enough to type.
const maxNameBytes = 32

var notInName = regexp.MustCompile(`\W`)

// Name returns what the program at path is called, in characters that need no quoting.
func Name(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	name := notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), ".exe"), "-")
	if name = strings.Trim(name[:min(len(name), maxNameBytes)], "-"); name == "" {
		return "program"
	}
	return name
}

// compile builds the package in folder into dir.
func compile(ctx context.Context, folder, platform, dir string) (path string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if path = filepath.Join(dir, Name(folder)); strings.HasPrefix(platform, "windows/") {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-o", path, ".")
	cmd.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if err := runGo(ctx, cmd, folder, platform); err != nil {
		return "", err
	}
	if _, err := inspect(path); err != nil {
		return "", fmt.Errorf("the package in %s %w", folder, err)
	}
	return path, nil
}

// runGo runs the go command without cgo, so that a binary needs no libraries where it
// runs.
func runGo(ctx context.Context, cmd *exec.Cmd, folder, platform string) error {
	var stderr bytes.Buffer
	goos, goarch, _ := strings.Cut(platform, "/")
	cmd.Dir, cmd.Stderr = folder, &stderr
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0")
	p, err := child.Start(cmd)
	if err != nil {
		return fmt.Errorf("%s is a folder, and building it takes Go: install that, or give a binary (%w)", folder, err)
	}
	defer context.AfterFunc(ctx, p.Kill)()
	switch exit := p.Wait(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case exit.Code != 0:
		return fmt.Errorf("%s does not build for %s (%v):\n%s", folder, platform, exit, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// ownFiles has `go list` print what goes into a build from modules that can be edited.
const ownFiles = `{{with .Module}}{{if or .Main (and .Replace (not .Replace.Version))}}{{.GoMod}}
{{range $.GoFiles}}{{$.Dir}}/{{.}}
{{end}}{{range $.SFiles}}{{$.Dir}}/{{.}}
{{end}}{{range $.EmbedFiles}}{{$.Dir}}/{{.}}
{{end}}{{end}}{{end}}`

// unchanged fails if the source has been edited since the job began. Builds of two
// versions in one job could give a wrong result, and nothing would show it.
func (s Source) unchanged(ctx context.Context, platform string) error {
	if s.folder == "" {
		return nil
	}
	var files strings.Builder
	cmd := exec.Command("go", "list", "-deps", "-f", ownFiles, ".")
	cmd.Stdout = &files
	if err := runGo(ctx, cmd, s.folder, platform); err != nil {
		return err
	}
	for line := range strings.Lines(files.String()) {
		// A time in the future comes of another machine's clock, and not of an edit.
		path := strings.TrimSuffix(line, "\n")
		if info, err := os.Stat(path); err == nil && info.ModTime().After(s.opened) && info.ModTime().Before(time.Now()) {
			return fmt.Errorf("it needs a build for %s, and %s has changed since the job began", platform, path)
		}
	}
	return nil
}
