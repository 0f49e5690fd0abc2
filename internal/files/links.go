package files

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// FollowLinks returns the file that path leads to, which need not exist yet. It
// stops at the name of a descriptor.
func FollowLinks(path string) string {
	for range 255 { // more than any system follows
		target, err := os.Readlink(path)
		if _, named := parseDescriptor(path); err != nil || named {
			break
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.Split(path) // not cleaned, as ".." may follow a link
			target = folder + target
		}
		path = target
	}
	return path
}

// Descriptor is an open file that a path such as /dev/stdout names. It must never
// be replaced: whoever has it open would go on writing to a file that is gone.
type Descriptor struct {
	Number int
	// Own is false for a descriptor of another process.
	Own bool
}

// DescriptorAt returns the descriptor that path leads to, if it leads to one.
func DescriptorAt(path string) (Descriptor, bool) { return parseDescriptor(FollowLinks(path)) }

var descriptorFolder = regexp.MustCompile(`^/(?:dev|proc/(?:self|thread-self|(\d+)(?:/task/\d+)?))/fd$`)

func parseDescriptor(path string) (Descriptor, bool) {
	folder, name := filepath.Split(path)
	number, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return Descriptor{}, false
	}
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	folder, _ = filepath.Abs(folder) // empty on failure, which does not match
	match := descriptorFolder.FindStringSubmatch(folder)
	if match == nil {
		return Descriptor{}, false
	}
	self, _ := os.Readlink("/proc/self") // not os.Getpid, as /proc may be another namespace's
	return Descriptor{int(number), match[1] == "" || match[1] == self}, true
}
