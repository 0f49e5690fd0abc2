package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Resolve has Go complete the go.mod and go.sum in dir. Unlike `go mod tidy`, it
// needs only the modules that phx itself was built from, so it works offline
// where phx was installed.
func Resolve(ctx context.Context, dir string) error {
	if source := checkout(); source != "" {
		if err := requireAsIn(ctx, source, filepath.Join(dir, "go.mod")); err != nil {
			return err
		}
	}
	_, err := goList(ctx, dir, "-mod=mod", ".")
	return err
}

// requireAsIn adds to a go.mod the modules that the program needs in phx's source. If
// one were missing, Go would load the whole module graph, which no build has fetched.
func requireAsIn(ctx context.Context, source, goMod string) error {
	const format = "{{with .Module}}{{if not .Main}}\t{{.Path}} {{.Version}} // indirect{{end}}{{end}}"
	out, err := goList(ctx, source, "-f", format, "./internal/admin/scaffold/primes") // the others need the same
	if err != nil {
		return err
	}
	text, err := os.ReadFile(goMod)
	if err != nil {
		return err
	}
	lines := slices.Compact(slices.Sorted(strings.Lines(out)))
	return os.WriteFile(goMod, fmt.Appendf(text, "\nrequire (\n%s)\n", strings.Join(lines, "")), 0o666)
}

// goList lists a package in dir, with all that it and its tests import.
func goList(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", append([]string{"list", "-buildvcs=false", "-deps", "-test"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		complaints := strings.Split(strings.TrimSpace(string(failed.Stderr)), "\n")
		err = errors.New(strings.TrimSpace(complaints[len(complaints)-1]))
	}
	return string(out), err
}
