package program

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/host/child"
)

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
