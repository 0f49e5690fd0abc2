//go:build unix

package e2e

import (
	"image/png"
	"strings"
	"testing"
)

const plate = "run heat --json --n 384 --steps 2000"

// plateWork is its updates of points.
const plateWork = 384 * 384 * 2000

func TestHeatGivesTheSameBitsUnderChurn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	calm := job{u.phx(plate + " --out calm.png")}.result()
	if picture, err := png.Decode(strings.NewReader(u.readFile("calm.png"))); err != nil || picture.Bounds().Dx() != 384 {
		t.Fatalf("the picture is no PNG of the plate: %v", err)
	}

	u.env = append(u.env, brakeFor(t, plateWork))
	a := u.start("a")
	victim, o := u.join(a, "victim"), a.observer()
	j := job{u.phx(plate + " --out churned.png --checkpoint-every 200ms --min-nodes 2 --listen " + loopback + " --seed " + a.Addr)}
	j.worksOn(o, a, victim)
	kill(victim)
	late := u.join(a, "late")
	terminate(a)
	j.says("! victim failed")
	if r := j.survives(longJob{digest: calm.Digest}, victim); r.node("late").Tasks == 0 {
		t.Errorf("late did not finish the job: %+v", r.Nodes)
	}
	if u.readFile("churned.png") != u.readFile("calm.png") {
		t.Error("the pictures differ")
	}
	terminate(late)
}

func TestHeatRefusesBadFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.phx("run heat --n 0").fails(2, "1 to 65536 points")
	u.phx("run heat --tolerance NaN").fails(2, "tolerance")
	u.phx("run heat --out", "").fails(2, "--out needs a file")
	u.phx("run heat --out nowhere/plate.png").fails(1, "no folder nowhere")
}

func TestWhereKeepsAJobToItsLabels(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	plain := u.start("plain", "--label", "rack=1")
	j := u.solve(plain, "--n 300 --where gpu=a100,rack=1")
	j.waitsFor(plain.observer(), "gpu=a100 and rack=1")
	u.join(plain, "other", "--label", "gpu=a100", "--label", "rack=2")
	u.join(plain, "match", "--label", "gpu=a100,rack=1,more=")
	if r := j.passes(); len(r.Nodes) != 1 || r.Nodes[0].Name != "match" {
		t.Errorf("the job ran on %+v", r.Nodes)
	}
	u.phx("start --label gpu").fails(2, "key=value")
	u.phx("start --label a=1,a=2").fails(2, "one value")
	u.phx("start --listen "+loopback+" --label a="+strings.Repeat("x", 200)).fails(1, "the limit is 200")
}
