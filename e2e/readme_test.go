//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The commands are the README's, with a smaller matrix.
func TestTheReadmesFirstCommands(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(readme), "\n## Try it\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script strings.Builder
	for _, block := range regexp.MustCompile("```sh\n([^`]*)").FindAllStringSubmatch(section, -1) {
		script.WriteString(strings.Replace(block[1], "--n 4096", "--n 200", 1))
	}
	phx, err := buildPhx()
	if err != nil {
		t.Fatal(err)
	}
	u := newUser(t)
	u.env = slices.Concat(u.env, goEnv(t), []string{"PATH=" + filepath.Dir(phx) + ":" + os.Getenv("PATH")})
	run := u.tool("", "sh", "-ec", script.String())
	builds(run)
	for _, want := range []string{"tea with milk\ntea with sugar\ncoffee with milk\ncoffee with sugar\n", "heat: 17.3479", "(passed)"} {
		if out := run.stdout.String(); !strings.Contains(out, want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}
