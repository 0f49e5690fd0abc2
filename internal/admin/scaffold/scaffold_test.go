package scaffold

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

func TestGoModRequiresWhatPhxWasBuiltFrom(t *testing.T) {
	for _, c := range []struct {
		phx            debug.Module
		checkout, want string
	}{
		{debug.Module{Version: "v1.2.3", Sum: "h1:x"}, "/module/cache", "require " + module + " v1.2.3\n"},
		{debug.Module{Version: "v1.2.3+dirty"}, "", "require " + module + " v1.2.3\n"},
		{debug.Module{Version: "v1.2.3+dirty"}, "/my clone", "replace " + module + " => \"/my clone\"\n"},
		{debug.Module{Version: "(devel)"}, "", "go " + goVersion + "\n"},
	} {
		if got := goMod("app", c.phx, c.checkout); !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if own, err := os.ReadFile("../../../go.mod"); err != nil || !strings.Contains(string(own), "\ngo "+goVersion+"\n") {
		t.Errorf("phx's own go.mod is not for Go %s (%v)", goVersion, err)
	}
}

func TestGoSumHashesAsGoDoes(t *testing.T) {
	// This is the go.mod of github.com/google/uuid, whose checksum is public.
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module github.com/google/uuid\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	want := module + " v1.0.0 h1:x\n" + module + " v1.0.0/go.mod h1:TIyPZe4MgqvfeYDBFedMoGGpEw/LqOeaOT+nhxU+yHo=\n"
	if got := goSum(debug.Module{Version: "v1.0.0", Sum: "h1:x"}, dir); string(got) != want {
		t.Errorf("got %q", got)
	}
}

func TestCreateReplacesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, ".git"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := Create(dir, "first", "ranks"); err != nil {
		t.Fatal(err)
	}
	_, err := Create(dir, "second", "ranks")
	if mod, _ := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil || !strings.HasPrefix(string(mod), "module example.com/first\n") {
		t.Errorf("got %v, and a go.mod of %q", err, mod)
	}
}
