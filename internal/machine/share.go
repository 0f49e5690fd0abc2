package machine

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// claimPrefix begins the name of each [claim].
const claimPrefix = "@phx-memory/"

// claim tells the other nodes under a limit that a node is there. It is the name of an
// abstract Unix socket, on which nothing listens. That needs no folder, and the kernel
// lists it for just as long as its process lives.
type claim struct {
	group string
	fixed int64 // the node's --memory, or 0 if it takes the default
}

// Share is a node's part of the limits that it has in common with others: those of a
// cgroup or a Slurm job. Nodes of any cluster count, if they have the same network namespace.
type Share struct {
	limits  []limit
	id      string
	release []func()
}

// ClaimShare makes a node known to the others, until Close. fixed is its own budget,
// or 0 if it takes the default. It returns nil if no limit is shared.
func ClaimShare(fixed int64) *Share { return claimShare(limits(), fixed) }

func claimShare(limits []limit, fixed int64) *Share {
	s := &Share{limits: limits, id: rand.Text()}
	for i, l := range limits {
		if l.group == "" || slices.ContainsFunc(limits[:i], func(earlier limit) bool { return earlier.group == l.group }) {
			continue
		}
		// Where sockets are forbidden, the node is like one in another network namespace.
		if release, err := bindName(fmt.Sprintf("%s%s/%d/%s", claimPrefix, l.group, fixed, s.id)); err == nil {
			s.release = append(s.release, release)
		}
	}
	if len(s.release) == 0 {
		return nil
	}
	return s
}

// Withheld returns the bytes of [Memory] that are now the other nodes'.
func (s *Share) Withheld() int64 {
	var others []claim
	for line := range strings.Lines(readText(os.DirFS("/"), "proc/net/unix")) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), " "+claimPrefix)
		if parts := strings.Split(name, "/"); len(parts) == 3 && parts[0] != "" && parts[2] != s.id {
			fixed, _ := strconv.ParseInt(parts[1], 10, 64)
			others = append(others, claim{parts[0], max(fixed, 0)})
		}
	}
	return budget(s.limits, nil) - budget(s.limits, others)
}

// Close leaves the node's part to the others.
func (s *Share) Close() {
	for _, release := range s.release {
		release()
	}
}
