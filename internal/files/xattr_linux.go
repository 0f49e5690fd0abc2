package files

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	posixACL = "system.posix_acl_access"
	// maxAttribute is the kernel's limit for a value, and for the list of names.
	maxAttribute = 64 << 10
)

// contentAttributes describe the old contents, so a new file must not get them.
var contentAttributes = []string{"security.capability", "security.ima", "security.evm"}

// HasACL reports whether the file at path has permissions beyond its mode.
func HasACL(path string) bool {
	size, err := unix.Getxattr(path, posixACL, nil)
	return err == nil && size > 0
}

func keepExtended(f *os.File, path string) error {
	fd, buffer := int(f.Fd()), make([]byte, maxAttribute)
	// The folder's default ACL has given f one, which the old file may not have.
	if size, err := unix.Fgetxattr(fd, posixACL, nil); err == nil && size > 0 {
		if err := unix.Fremovexattr(fd, posixACL); err != nil {
			return fmt.Errorf("a new file cannot be freed of its folder's ACL: %w", err)
		}
	}
	size, err := unix.Listxattr(path, buffer)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return fmt.Errorf("its attributes cannot be listed: %w", err)
	}
	names := strings.FieldsFunc(string(buffer[:size]), func(r rune) bool { return r == 0 })
	slices.Sort(names)
	// "user." goes before "system.", whose ACL may take away the right to set it.
	for _, name := range slices.Backward(names) {
		if slices.Contains(contentAttributes, name) {
			continue
		}
		size, err := unix.Getxattr(path, name, buffer)
		if err == nil {
			err = unix.Fsetxattr(fd, name, buffer[:size], 0)
		}
		// The system may keep the other kinds to itself, as Lustre does its layout.
		if err != nil && (strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.") && strings.Contains(name, "acl")) {
			return fmt.Errorf("a new file cannot be given its attribute %s: %w", name, err)
		}
	}
	return nil
}
