package machine

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupLimits returns the limits of the process's cgroup and of those above it. root is
// the file system's. A file that is missing or says "max" sets no limit.
func cgroupLimits(root fs.FS) (limits []limit) {
	mount, dir := findCgroup(root)
	for ; dir != ""; dir = path.Dir(dir) {
		values := []string{
			readText(root, dir, "memory.max"), readText(root, dir, "memory.high"), // version 2
			readText(root, dir, "memory.limit_in_bytes"), // version 1
		}
		if dir == mount { // version 1 also tells of those that a container does not show
			_, rest, _ := strings.Cut(readText(root, dir, "memory.stat"), "hierarchical_memory_limit ")
			value, _, _ := strings.Cut(rest, "\n")
			values = append(values, value)
		}
		for _, value := range values {
			if bytes, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil && bytes >= 0 {
				limits = append(limits, limit{bytes: bytes, group: fmt.Sprint("cgroup-", inode(root, dir))})
			}
		}
		if dir == mount {
			break
		}
	}
	return limits
}

// findCgroup returns where the memory controller is mounted, and the process's folder
// in there. Both are empty if it has none.
func findCgroup(root fs.FS) (mount, dir string) {
	own, kind := "", ""
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		switch f := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(f) < 3:
		case slices.Contains(strings.Split(f[1], ","), "memory"):
			own, kind = f[2], "cgroup"
		case f[0] == "0" && kind == "":
			own, kind = f[2], "cgroup2"
		}
	}
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(system) < 3 || system[0] != kind || kind == "cgroup" && !slices.Contains(strings.Split(system[2], ","), "memory") {
			continue
		}
		// A mount may show only a part of the tree. The one that shows the most has the most limits.
		shown, at := unescape(place[3]), path.Join(".", unescape(place[4]))
		below, found := strings.CutPrefix(own+"/", strings.TrimSuffix(shown, "/")+"/")
		if found && !strings.HasPrefix(below, "../") && (dir == "" || len(below) > len(dir)-len(mount)) {
			mount, dir = at, path.Join(at, below)
		}
	}
	return mount, dir
}

// unescape undoes the kernel's escapes in a path of mountinfo.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// readText returns a file's text, which is empty if it cannot be read.
func readText(root fs.FS, parts ...string) string {
	text, _ := fs.ReadFile(root, path.Join(parts...))
	return string(text)
}
