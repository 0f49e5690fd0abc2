//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

func TestSolvesComplexSystemsAsNumPyDoes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.numPy(`
def random(shape, dtype, order="C"):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if "c" in dtype else values.real).astype(dtype, order=order)
for i, (a, b) in enumerate([
    (random((300, 300), "<c16"), random((300, 70), "<c16", "F")),
    (random((97, 97), ">c8", "F"), random((97,), "<c8")),
    (random((50, 50), "<f8"), random((50, 3), ">c16")),
    (random((50, 50), "<c16", "F"), random((50,), "<f4")),
]):
    np.save(f"a{i}", a); np.save(f"b{i}", b)
h = a + a.conj().T
np.save("a4", h); np.save("b4", b)
with open("a4.mtx", "w") as f:
    print("%%MatrixMarket matrix array complex hermitian\n50 50", file=f)
    for z in h.T[np.triu_indices(50)]: print(float(z.real), float(z.imag), file=f)
`)
	var digests []string
	for i := range 5 {
		digests = append(digests, u.solveAlone(fmt.Sprintf("--matrix a%d.npy --rhs b%[1]d.npy --out x%[1]d.npy", i)).passes().Digest)
	}
	u.solveAlone("--matrix a4.mtx --rhs b4.npy --out x4.mtx").passes()
	u.numPy(`
import hashlib
for i, digest in enumerate("` + strings.Join(digests, " ") + `".split()):
    x, want = np.load(f"x{i}.npy"), np.linalg.solve(*(np.load(f"{name}{i}.npy").astype(complex) for name in "ab"))
    assert x.shape == want.shape and x.dtype == np.complex128, (x.shape, want.shape, x.dtype)
    assert abs(x - want).max() <= 1e-10 * abs(want).max(), (i, abs(x - want).max())
    assert hashlib.sha256(x.tobytes()).hexdigest() == digest
assert open("x4.mtx").readline() == "%%MatrixMarket matrix array complex general\n"
assert (np.loadtxt("x4.mtx", skiprows=2) @ [1, 1j] == x).all()
`)
	u.solveAlone("--complex --matrix a0.npy").fails(2, "--complex goes with --n")
}

func TestComplexDigestSurvivesAJoinALeaveAndAKill(t *testing.T) {
	t.Parallel()
	want := longJob{n: 1000, flags: "--n 1000 --complex --row-classes 2"}
	want.digest = newUser(t).solveAlone(want.flags).passes().Digest
	u := newUser(t, brakeFor(t, 4*want.work()))
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags, "leaver", "victim")
	joiner := u.join(nodes[0], "joiner")
	j.worksOn(joiner.observer(), joiner)
	terminate(nodes[0])
	j.saves(joiner.observer(), 0, 1)
	kill(nodes[1])
	j.says("work resumes")
	if r := j.survives(want, nodes[1]); !r.node("leaver").Left {
		t.Errorf("nobody left: %+v", r.Nodes)
	}
}

func TestFactorsServeSolvesWhileTheirNodesAreReplaced(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	replaced := u.path("replaced")
	a := u.start("a")
	b := u.join(a, "b")
	run := u.phx("run --listen "+loopback+" --seed "+a.Addr+" --min-nodes 2", builtProgram(t, "solves"), "--", "-until", replaced)
	run.await(&run.stdout, "factored")
	c := u.join(a, "c")
	c.observer().until("factors on the joiner", func(s control.Status) bool { return len(s.Jobs) == 1 && partOf(s.Jobs[0], "c").Cells > 0 })
	terminate(a)
	kill(b)
	if err := os.WriteFile(replaced, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	run.exits(0).says("recovery 1")

	_, got, _ := strings.Cut(run.stdout.String(), "largest error = ")
	if size, err := strconv.ParseFloat(strings.TrimSpace(got), 64); err != nil || !(size < 1e-12) {
		t.Errorf("the program printed %q", &run.stdout)
	}
}
