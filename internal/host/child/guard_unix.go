//go:build unix

package child

import (
	"fmt"
	"io"
	"os/exec"
)

// guardScript keeps a list of process groups, which the lines "+ ID" and "- ID" change.
// It kills them when its input ends, as it does when this process dies, even by kill -9.
const guardScript = `groups=' '
while read change id; do
	case $change$groups in
	+*) groups="$groups$id " ;;
	-*" $id "*) groups="${groups%% $id *} ${groups#* $id }" ;;
	esac
done
for id in $groups; do kill -s KILL -- "-$id"; done`

// Guard is a shell that kills the process groups of commands if this process dies.
// It does nothing where there is no shell, as in an empty container.
type Guard struct {
	shell *exec.Cmd
	input io.Writer
}

// NewGuard starts a Guard.
func NewGuard() *Guard {
	shell := exec.Command("/bin/sh", "-c", guardScript, "phx-guard")
	shell.SysProcAttr, shell.Env, shell.Dir = NewSession(), []string{}, "/"
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return &Guard{input: io.Discard}
	}
	return &Guard{shell, input}
}

func (g *Guard) watch(group int)  { fmt.Fprintln(g.input, "+", group) }
func (g *Guard) forget(group int) { fmt.Fprintln(g.input, "-", group) }

// Close stops the guard. Call it once its commands have ended.
func (g *Guard) Close() {
	if g.shell != nil {
		_ = g.shell.Process.Kill() // somebody else may have
		_ = g.shell.Wait()         // it reports the kill
	}
}
