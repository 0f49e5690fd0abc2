package sim

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	mutate = flag.Bool("mutate", false, "build the runtime without each rule in turn, and have the seeds catch that")
	mutant = flag.Bool("mutant", false, "set by TestMutations for the builds that lack a rule")
)

// mutation takes one rule away, by replacing text that occurs once in a file.
type mutation struct {
	name, file string
	old, new   string
}

// TestMutations shows that the simulator's checks are worth something. Without
// -mutate, it only makes sure that the patches still apply.
func TestMutations(t *testing.T) {
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			if !*mutate {
				return
			}
			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1",
				"-timeout=2m", "-v", "-run=^TestMutant$", ".", "-mutant").CombinedOutput()
			verdict := regexp.MustCompile(`caught by seed .*`).Find(out)
			if err != nil || verdict == nil {
				t.Fatalf("%v\n%s", err, out)
			}
			t.Logf("%s", verdict)
		})
	}
}

// overlay returns the file for the go command's -overlay.
func (m mutation) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		t.Fatalf("%s has %q %d times: point the mutation at the rule's new place", m.file, m.old, n)
	}
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	listing, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	err = errors.Join(err,
		os.WriteFile(patched, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600),
		os.WriteFile(overlay, listing, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}

// TestMutant passes if some seed breaks a promise. A panic or a hang does not count.
func TestMutant(t *testing.T) {
	if !*mutant {
		t.Skip("only TestMutations runs this")
	}
	caught := false
	runSeeds(func(seed uint64, err error) bool {
		if v, ok := errors.AsType[*Violation](err); ok && v.broken != progress {
			t.Logf("caught by seed %d: %v", seed, v)
			caught = true
		}
		return !caught
	})
	if !caught {
		t.Errorf("none of %d seeds broke a promise", *seeds)
	}
}
