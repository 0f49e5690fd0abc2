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

// manualPage takes a path from the top of the repository.
func manualPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// shellBlocks returns the sh blocks of a text, which must have count of them.
// The edits are pairs of a phrase that the text must have, and what takes its place.
func shellBlocks(t *testing.T, text string, count int, edits ...string) (blocks []string) {
	t.Helper()
	for edit := range slices.Chunk(edits, 2) {
		if !strings.Contains(text, edit[0]) {
			t.Fatalf("the page does not have %q", edit[0])
		}
		text = strings.ReplaceAll(text, edit[0], edit[1])
	}
	for _, block := range regexp.MustCompile("```sh\n([^`]*)").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) != count {
		t.Fatalf("the page has %d blocks of commands, and this test knows of %d", len(blocks), count)
	}
	return blocks
}

// newReader is a user who has Go, and finds phx and the scripts in the home folder by name.
func newReader(t *testing.T) *user {
	phx, err := buildPhx()
	if err != nil {
		t.Fatal(err)
	}
	u := newUser(t, goEnv(t)...)
	u.env = append(u.env, "PATH="+u.home+":"+filepath.Dir(phx)+":"+os.Getenv("PATH"))
	return u
}

// types runs the lines in one shell, where each must succeed, and looks for the texts in the output.
func (u *user) types(lines string, texts ...string) {
	u.t.Helper()
	shell := u.tool("", "sh", "-ec", lines)
	shell.computes()
	for _, want := range texts {
		if out := shell.stdout.String(); !strings.Contains(out, want) {
			u.t.Errorf("the output of\n%s\nlacks %q:\n%s", lines, want, out)
		}
	}
}

func TestTheReadmesFirstCommands(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(manualPage(t, "README.md"), "\n## Try it\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := shellBlocks(t, section, 3, "--n 4096", "--n 200")
	u := newReader(t)
	u.types(blocks[0], "tea with milk\ntea with sugar\ncoffee with milk\ncoffee with sugar\n")
	u.types(blocks[1], "heat: 17.3479")
	u.types(blocks[2], "(passed)")
}

func TestTheGuideToTasks(t *testing.T) {
	t.Parallel()
	blocks := shellBlocks(t, manualPage(t, "docs/guides/tasks.md"), 1, "-n 1000000", "-n 100000")
	newReader(t).types(blocks[0], "77031 takes 350 steps")
}

func TestTheGuideToMap(t *testing.T) {
	t.Parallel()
	u := newReader(t)
	u.writeScript("python3", `test -f "$1" && echo "$@"`)
	u.writeScript("lame", `cp "$1" "$2"`)
	u.types("mkdir data; touch fit.py data/a.csv; echo log >a.log; echo sound >a.wav")
	host := u.start("host")
	blocks := shellBlocks(t, manualPage(t, "docs/guides/map.md"), 2, "--seed host", "--seed "+host.Addr)
	u.types(blocks[0]+"gzip -dc a.log.gz; cat a.mp3", "--rate 0.1 --seed 3\nfit.py --rate 0.01 --seed 1\n", "log\nsound\n")
	u.types(blocks[1]+"cat data/a.out", "fit.py data/a.csv\n")
	terminate(host)
}

func TestTheGuideToSorting(t *testing.T) {
	t.Parallel()
	u := newReader(t)
	u.writeFile("words.txt", "b\na\nb\n")
	u.writeFile("sales.csv", "name,town,sum\nada,x,9\ncy,y,10\nbo,z,10\n")
	u.types("echo monday | gzip >monday.log.gz; echo tuesday >tuesday.log")
	u.types(shellBlocks(t, manualPage(t, "docs/guides/qsort.md"), 1)[0]+"cat words.txt; gzip -dc week.log.gz",
		"name,town,sum\nbo,z,10\ncy,y,10\nada,x,9\n", "\t.\n", "a\nb\nmonday\ntuesday\n")
}

func TestTheGuideToRemoteCommands(t *testing.T) {
	t.Parallel()
	u := newReader(t)
	host := u.start("node1")
	u.env = append(u.env, "PHX_SEED="+host.Addr)
	blocks := shellBlocks(t, manualPage(t, "docs/guides/remote.md"), 3, "/scratch/", u.path("scratch")+"/")
	u.types("echo packed >data\n"+blocks[0]+"gzip -dc data.gz; rm data", "packed\n")
	u.types("mkdir data; echo one >input.dat; echo two >data/a\n"+blocks[1]+"cd scratch; cat input.dat data/a new/a", "one\ntwo\ntwo\n")
	u.types("mkdir scratch/logs; echo one >scratch/out.dat; echo two >scratch/logs/a\n"+blocks[2]+"cat out.dat collected/node1/logs/a", "one\ntwo\n")
	terminate(host)
}

func TestTheGuideToLongJobs(t *testing.T) {
	t.Parallel()
	u := newReader(t)
	u.writeFile("A.mtx", "%%MatrixMarket matrix array real general\n2 2\n2\n0\n0\n4\n")
	host := u.start("a")
	seed := "--seed " + host.Addr
	blocks := shellBlocks(t, manualPage(t, "docs/guides/long-jobs.md"), 2, "--seed a", seed, "--seed z", seed, "--n 50000", "--n 200")
	u.types(blocks[0], "(passed)")
	u.types(blocks[1]+"cat x.mtx", "(passed)", "2 1\n1.0000000000000000e+00\n1.0000000000000000e+00\n")
	terminate(host)
}
