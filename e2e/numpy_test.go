//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// numPy runs a script in the user's home. Debian's NumPy belongs to Debian's
// Python, which need not be the first on the path.
func (u *user) numPy(script string) string {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), "/usr/bin/python3", "-c", "import numpy as np\nrng = np.random.default_rng(1)\n"+script)
	cmd.Dir, cmd.Env = u.home, append(os.Environ(), "OPENBLAS_NUM_THREADS=1")
	out, err := cmd.CombinedOutput()
	missing := cmd.ProcessState == nil || strings.Contains(string(out), "No module named 'numpy'")
	if missing && os.Getenv("PHX_TEST_NETNS") != "required" {
		u.t.Skip("needs Debian's python3-numpy")
	} else if err != nil {
		u.t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestSolvesWhatNumPyDoes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	count := strings.Count(u.numPy(`
for i, (n, shape, dtype, order, version) in enumerate([
    (400, (400, 450), "<f8", "C", (1, 0)),
    (400, (400,), ">f8", "F", (2, 0)),
    (97, (97, 1), "<f4", "F", (3, 0)),
    (97, (97, 5), ">f4", "C", None),
    (50, (50, 3), "<i8", "F", None),
    (50, (50,), ">i2", "C", None),
    (50, (50, 50), "|u1", "F", None),
    (50, (50, 2), "<f2", "C", None),
    (50, (50,), "|b1", "C", None),
    (1, (1,), "<f8", "C", None),
]):
    for name, size in ("a", (n, n)), ("b", shape):
        values = rng.uniform(0 if "u" in dtype else -100, 100, size)
        with open(f"{name}{i}.npy", "wb") as f:
            np.lib.format.write_array(f, (values > 0 if "b" in dtype else values).astype(dtype, order=order), version)
    print(i)
`), "\n")
	var digests []string
	for i := range count {
		flags := fmt.Sprintf("--matrix a%d.npy --rhs b%[1]d.npy --out x%[1]d.npy", i)
		if i < 2 {
			flags += " --local 2 --row-classes 2"
		}
		digests = append(digests, u.solveAlone(flags).passes().Digest)
	}
	u.solveAlone("--matrix a2.npy --out ones.npy").passes()
	u.solveAlone("--matrix a3.npy --rhs b3.npy --out x3.mtx").passes()
	u.solveAlone("--matrix a3.npy --rhs x3.mtx --out y3.npy").passes()
	u.numPy(`
import hashlib
def check(x, want):
    assert x.shape == want.shape and x.dtype == np.float64, (x.shape, want.shape, x.dtype)
    assert abs(x - want).max() <= 1e-9 * abs(want).max(), abs(x - want).max()
def load(name): return np.load(name + ".npy").astype(float)

digests = "` + strings.Join(digests, " ") + `".split()
assert len(digests) == 10
for i, digest in enumerate(digests):
    x = np.load(f"x{i}.npy")
    check(x, np.linalg.solve(load(f"a{i}"), load(f"b{i}")))
    assert hashlib.sha256(x.tobytes()).hexdigest() == digest
check(np.load("ones.npy", mmap_mode="r"), np.ones(97))
assert (np.loadtxt("x3.mtx", skiprows=2).reshape(5, 97).T == load("x3")).all()
check(np.load("y3.npy"), np.linalg.solve(load("a3"), load("x3")))
`)
}

func TestRefusesNumPysOtherFilesBeforeAnyWork(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.numPy(`
a = rng.random((4, 4))
np.savez("archive", a=a)
a.tofile("raw.npy")
for name, array in dict(
    a=a, object=a.astype(object), structured=np.zeros(4, "f8,i4"), text=a.astype(str),
    cube=np.ones((4, 4, 4)), scalar=1.0, wide=a[:3], short=np.ones(3), cut=a,
).items():
    np.save(name, array)
open("cut.npy", "r+b").truncate(200)
`)
	u.writeFile("x.npy", "an earlier result")
	for flags, want := range map[string]string{
		"--matrix archive.npz":                "an .npz",
		"--matrix raw.npy":                    "numpy.save",
		"--matrix object.npy":                 "Python objects",
		"--matrix text.npy":                   `dtype "<U`,
		"--matrix cube.npy":                   "3 dimensions",
		"--matrix wide.npy":                   "not square: it is 3 × 4",
		"--matrix cut.npy":                    "truncated",
		"--matrix a.npy --rhs structured.npy": "is structured",
		"--matrix a.npy --rhs scalar.npy":     "0 dimensions",
		"--matrix a.npy --rhs short.npy":      "a vector of 3, and must have 4 rows",
		"--matrix a.npy --rhs wide.npy":       "transpose it",
	} {
		// The job would wait for its nodes for ever.
		u.solveAlone("--min-nodes 2 --out x.npy "+flags).fails(1, want)
	}
	u.solveAlone("--min-nodes 2 --matrix a.npy --out absent/x.npy").fails(1, "no folder absent")
	u.solveAlone("--matrix a.npy --out x.mtx.bz2").fails(1, "ends in .gz, or a plain one")
	u.solveAlone("--matrix a.npy --out x.npz").fails(2, "end the name in .npy")
	u.solveAlone("--matrix a.npy --rhs=").fails(2, "--rhs needs a file")
	u.solveAlone("--matrix a.npy --out=").fails(2, "--out needs a file")
	if got := u.readFile("x.npy"); got != "an earlier result" {
		t.Errorf("--out now has %q", got)
	}
}
