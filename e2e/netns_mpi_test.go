//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The script is the manual's. Only the program's folder differs.
func TestTheMPIRecipe(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"mpirun", "mpicc"} {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
	}
	w := newWorld(t)
	page, err := os.ReadFile("../docs/guides/mpi.md")
	w.Must(err)
	recipe := regexp.MustCompile("(?s)```sh\n([^`]*plm_rsh_agent[^`]*)").FindSubmatch(page)
	if recipe == nil {
		t.Fatal("the manual has no recipe")
	}
	phx, err := buildPhx()
	w.Must(err)
	if out, err := exec.Command("mpicc", "-o", w.user.path("prog"), "testdata/mpi/sum.c").CombinedOutput(); err != nil {
		t.Fatalf("mpicc: %v\n%s", err, out)
	}

	// The hosts of a lab share a name and a disk, so Open MPI's files are kept apart.
	lan := w.Switch(internet)
	var nodes []*node
	for i, s := range []seat{{name: "a"}, {name: "b.lab", seed: lan.Addr(3)}} {
		u := w.user.elsewhere()
		u.env = append(u.env, "TMPDIR="+u.home, "OMPI_MCA_btl_vader_backing_directory="+u.home, "OMP_NUM_THREADS=2") // nproc obeys the last
		s.host = lan.Host(3 + i)
		nodes = append(nodes, (&world{w.Lab, t, u}).start(s))
	}
	allMeet(nodes...)

	u := w.at(lan.Host(2))
	u.writeFile("recipe", strings.ReplaceAll(string(recipe[1]), "/tmp/mpi/", t.TempDir()+"/"))
	cmd := exec.Command("sh", "-e", "recipe")
	cmd.Dir, cmd.Stdin = u.home, strings.NewReader("5\n")
	cmd.Env = append(slices.Clone(u.env), "PATH="+filepath.Dir(phx)+":"+os.Getenv("PATH"), "PHX_SEED="+lan.Addr(3).String(),
		"TMPDIR="+u.home, "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	out := startProcess(t, cmd, u.launch).exits(0).stdout.String()
	wantLines(t, strings.Join(regexp.MustCompile("rank .*\n").FindAllString(out, -1), ""),
		"rank 0 on a: 20", "rank 1 on a: 20", "rank 2 on b.lab: 20", "rank 3 on b.lab: 20")
	terminate(nodes...)
}
