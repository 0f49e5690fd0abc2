package sim

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	mutate = flag.Bool("mutate", false, "build the runtime without each rule in turn, and have the seeds catch that")
	mutant = flag.String("mutant", "", "set by TestMutations: the rule that this build lacks")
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
				"-timeout=90s", "-v", "-run=^TestMutant$", ".", "-mutant", m.name).CombinedOutput()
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

// TestMutant passes if some seed breaks a promise. A panic does not count, and a
// lack of progress only for the rules in stalling.
func TestMutant(t *testing.T) {
	if *mutant == "" {
		t.Skip("only TestMutations runs this")
	}
	// The first verdict does not wait for the other seeds, which may never end.
	verdicts := make(chan string, *seeds)
	go func() {
		defer close(verdicts)
		runSeeds(func(seed uint64, err error) bool {
			v, caught := errors.AsType[*violationError](err)
			if caught = caught && (v.broken != progress || slices.Contains(stalling, *mutant)); caught {
				verdicts <- fmt.Sprintf("caught by seed %d: %v", seed, v)
			}
			return !caught
		})
	}()
	verdict, caught := <-verdicts
	if !caught {
		t.Fatalf("none of %d seeds broke a promise", *seeds)
	}
	t.Log(verdict)
}
