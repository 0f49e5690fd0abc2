package launch

import (
	"context"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"
)

const logindTimeout = 3 * time.Second

// endsAtLogout reports whether systemd-logind kills what this SSH session leaves
// behind. It asks the service, whose default depends on how it was built.
func endsAtLogout(ctx context.Context) bool {
	me, err := user.Current()
	if err != nil || os.Getenv("XDG_SESSION_ID") == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, logindTimeout)
	defer cancel()
	answer, err := exec.CommandContext(ctx, "busctl", "get-property",
		"org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager",
		"KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers").Output()
	return err == nil && killsUser(string(answer), me.Username)
}

// killsUser applies the rules of logind.conf(5) to the three properties, which
// busctl prints as in `b true`, `as 0` and `as 2 "root" "ann"`.
func killsUser(properties, name string) bool {
	lines := strings.Split(strings.TrimSpace(properties), "\n")
	if len(lines) != 3 {
		return false
	}
	const nobody = "as 0"
	all, only, exempt := lines[0], lines[1], lines[2]
	among := func(list string) bool { return slices.Contains(strings.Fields(list), strconv.Quote(name)) }
	switch {
	case among(exempt), exempt == nobody && name == "root":
		return false
	case only != nobody:
		return among(only)
	}
	return all == "b true"
}
