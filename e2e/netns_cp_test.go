//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestCopyResumesAndSurvivesACrashAndAFullDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lan := w.Switch(internet)
	source := lan.Host(2)
	source.Throttle(16)
	sender, seed := w.at(source), lan.Addr(3)
	content := strings.Repeat("0123456789", 800_000)
	sender.writeFile("data", content)

	var nodes []*node
	for i, name := range []string{"a", "b", "c", "full"} {
		u, s := w.user.elsewhere(), seat{name, lan.Host(3 + i), seed}
		if name == "a" {
			s = seat{name: name, host: s.host}
		}
		if name == "full" {
			if err := syscall.Mount("tmpfs", u.home, "tmpfs", 0, "size=3m"); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = syscall.Unmount(u.home, syscall.MNT_DETACH) })
		}
		nodes = append(nodes, (&world{w.Lab, t, u}).start(s))
	}
	allMeet(nodes...)
	litter := func(n *node) []string {
		names, _ := filepath.Glob(n.user.path(".phx*"))
		return names
	}
	awaitBytes := func(size int64, on *node) {
		waitFor(t, "a part to grow", func() bool {
			names := litter(on) // the part comes before its lock
			if len(names) == 0 {
				return false
			}
			info, err := os.Stat(names[0])
			return err == nil && info.Size() > size
		})
	}
	line := "cp data copy --seed " + seed.String()

	first := sender.phx(line)
	awaitBytes(1<<20, nodes[2])
	first.pressCtrlC()
	first.exits(1).says("the same command resumes")

	second := sender.phx(line)
	awaitBytes(4<<20, nodes[1])
	kill(nodes[1])
	out := second.exits(1).stdout.String()
	for _, want := range []string{"on a: resumed and wrote", "on b: failed: it left or failed", "on c: resumed and wrote", "no space left on device", "on 2 of 4 members"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is missing from:\n%s", want, out)
		}
	}
	for _, n := range []*node{nodes[0], nodes[2], nodes[3]} {
		if left := litter(n); len(left) > 0 || n.Name != "full" && n.user.readFile("copy") != content {
			t.Errorf("%s has a wrong copy, or has kept %v", n.Name, left)
		}
	}
}
