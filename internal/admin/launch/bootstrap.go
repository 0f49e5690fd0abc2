package launch

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
)

// AgentFlag is the hidden flag of phx launch that has it call [Agent].
const AgentFlag = "agent"

// Lines with this mark stand out from whatever a login prints.
const (
	mark       = "phx-launch: "
	agentHello = "agent 2" // the number is the version of the agent's protocol
	// maxNoiseBytes bounds what is skipped on the way to a marked line.
	maxNoiseBytes = 1 << 20
)

// script is what ssh runs. It tells the host's platform, finds a folder that
// allows programs and has room, reads phx into it and runs the agent. It removes the
// folder unless there is a log in it, which means that a node has taken it over.
//
// Its function guarded fails if another user could replace a new folder in the working
// folder. That is so if some folder above it is writable by all, and either has no
// sticky bit or leads on through somebody else's folder. The script tests for room by
// writing zeros, with a megabyte more for the log, as df knows nothing of quotas.
//
// The login shell gets it as one line in single quotes. That means the same to sh,
// csh and fish as long as it has no single quote, backslash or exclamation mark.
// So all that varies comes on standard input. No POSIX tool reads a given number
// of bytes from a pipe, but dd never reads more than it is asked for, and is
// run again for what its short reads have left.
const script = `
	echo; echo "` + mark + `$(uname -s -m)";
	read -r size name parent || exit;
	dir=;
	tidy() { [ -z "$dir" ] || [ -f "$dir/` + logName + `" ] || rm -rf "$dir"; dir=; };
	trap tidy EXIT; trap "exit 1" HUP INT PIPE TERM;
	guarded() (
		owner=0;
		while set -- $(ls -ldn .); do
			case $1 in
				????????w[tT]*) [ "$owner" = 0 ] || [ "$owner" = "$(id -u)" ] || exit;;
				????????w*) exit 1;;
			esac;
			case $PWD in /|//) exit 0;; esac;
			owner=$3; cd .. || exit;
		done
	);
	if [ -n "$parent" ]; then set -- "$parent"; else set -- "${TMPDIR:-/tmp}" /var/tmp "$HOME"; fi;
	for parent do
		case $parent in /*) ;; *) parent=$PWD/$parent;; esac;
		parent=$(cd -P "$parent" && pwd) || continue;
		(cd "$parent" && guarded) || { echo "other users could replace a folder in $parent" >&2; continue; };
		mkdir -m 700 "$parent/$name" || continue;
		dir=$parent/$name;
		if said=$(LC_ALL=C dd if=/dev/zero of="$dir/phx" bs=32768 count=$((size / 32768 + 32)) 2>&1); then
			true >"$dir/phx" && chmod 700 "$dir/phx" && "$dir/phx" 2>/dev/null && break;
			echo "programs may not run in $parent (noexec)" >&2;
		else
			echo "$said" | grep -v -e records -e copied -e transferred >&2;
		fi;
		tidy;
	done;
	[ -n "$dir" ] || { echo "found no folder for phx: name one with --dir" >&2; exit 1; };
	echo "` + mark + `folder";
	have=0;
	while [ $have -lt $size ]; do
		said=$(dd bs=32768 count=$(((size - have + 32767) / 32768)) 2>&1 >>"$dir/phx") || { echo $said >&2; exit 1; };
		had=$have; have=$(($(wc -c <"$dir/phx")));
		[ $have -gt $had ] || exit;
	done;
	"$dir/phx" launch --` + AgentFlag + ` "$dir"`

// sshArgs follow the user's own, which win where both set an option. oldSSH
// leaves out the one that OpenSSH before 7.6 refuses.
func sshArgs(host string, oldSSH bool) []string {
	var args []string
	if !oldSSH {
		args = []string{"-o", "RemoteCommand=none"}
	}
	return append(args,
		"-T", "-a", "-x",
		"-o", "BatchMode=yes", // many hosts cannot share a terminal for their prompts
		"-o", "ClearAllForwardings=yes",
		"-o", "ControlMaster=no", // an existing master is used, and none is left behind
		"--", host, "exec sh -c '"+strings.Join(strings.Fields(script), " ")+"'",
	)
}

// errHungUp stands for a failure whose reason is on ssh's standard error.
var errHungUp = errors.New("the connection has ended")

// bootstrap is the launcher's side of script. It returns once the agent runs.
func (s *session) bootstrap(cfg *Config) error {
	s.step("logging in")
	uname, err := s.markedLine()
	if err != nil {
		return err
	}
	binary, err := cfg.Binaries.forHost(uname)
	if err != nil {
		return err
	}

	s.step("making a folder")
	// A folder that is not absolute is taken from the home folder.
	_, err = fmt.Fprintf(s.in, "%d phx-%.12s %s\n", binary.Size(), rand.Text(), strings.TrimPrefix(cfg.Dir, "~/"))
	if err != nil {
		return errHungUp
	}
	if _, err := s.markedLine(); err != nil {
		return err
	}

	for chunk := make([]byte, 256<<10); ; {
		s.step("copying phx")
		n, readErr := binary.Read(chunk)
		// Once it has all, the host may have answered and hung up.
		if _, err := s.in.Write(chunk[:n]); err != nil && n > 0 {
			return errHungUp
		}
		if errors.Is(readErr, io.EOF) {
			break
		} else if readErr != nil {
			return readErr
		}
	}

	s.step("starting phx")
	hello, err := s.markedLine()
	if err == nil && hello != agentHello {
		return errors.New("the phx of --binary is of another release than this one: build both from the same")
	}
	return err
}

// markedLine returns the next marked line, without its mark. What comes before it
// is kept as a possible reason for a failure, as it may be a prompt.
func (s *session) markedLine() (string, error) {
	for skipped := 0; skipped < maxNoiseBytes; {
		line, err := s.out.ReadSlice('\n')
		if text, ok := strings.CutPrefix(string(line), mark); ok && err == nil {
			return printable(strings.TrimSpace(text)), nil
		}
		n, _ := s.output.Write(line)
		if skipped += n; err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", errHungUp
		}
	}
	return "", errors.New("its login prints without end")
}
