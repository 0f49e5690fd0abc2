//go:build unix

package scaffold

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolveNeedsOnlyWhatABuildHasFetched(t *testing.T) {
	run := func(args ...string) string {
		out, err := exec.Command("go", args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(out))
	}
	full, bare := run("env", "GOMODCACHE"), t.TempDir()
	const format = "{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}"
	for path := range strings.Lines(run("list", "-deps", "-f", format, "../../../cmd/phx")) {
		path = strings.TrimSpace(path)
		paths := []string{path}
		if stem, ok := strings.CutSuffix(path, ".mod"); ok {
			paths = append(paths, stem+".ziphash")
		}
		for _, path := range paths {
			link := strings.Replace(path, full, bare, 1)
			if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.Symlink(path, link); err != nil && !os.IsExist(err) {
				t.Fatal(err)
			}
		}
	}
	t.Setenv("GOMODCACHE", bare)
	t.Setenv("GOPROXY", "off")

	dir := t.TempDir()
	if _, err := Create(dir, "app", "ranks"); err != nil {
		t.Fatal(err)
	}
	if err := Resolve(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if _, err := goList(t.Context(), dir, "-mod=readonly", "."); err != nil {
		t.Errorf("the new module does not load: %v", err)
	}
}
