package child

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object, whose processes the system kills when its last handle
// is closed.
type group struct {
	job windows.Handle
	id  uint32
}

// NewSession is [NewGroup], as Windows has no sessions of that kind.
func NewSession() *syscall.SysProcAttr { return NewGroup() }

// NewGroup returns the attributes of a process that is not to get this one's Ctrl-C.
func NewGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func startGroup(cmd *exec.Cmd, _ *Guard) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	g := &group{job: job}
	cmd.SysProcAttr = NewSession()
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	g.id = uint32(cmd.Process.Pid)
	if err := g.assign(); err != nil {
		_ = cmd.Process.Kill() // it may have exited
		_ = cmd.Wait()         // it reports the kill
		g.close()
		return nil, fmt.Errorf("put %s in a job object: %w", cmd.Path, err)
	}
	return g, nil
}

func (g *group) assign() error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.SYNCHRONIZE, false, g.id)
	if err != nil {
		return err
	}
	defer windows.Close(process)
	err = windows.AssignProcessToJobObject(g.job, process)
	if event, _ := windows.WaitForSingleObject(process, 0); event == windows.WAIT_OBJECT_0 {
		return nil // it has exited already
	}
	return err
}

func (g *group) signal(sig syscall.Signal) {
	// A process with no console gets no Ctrl-Break.
	if sig == syscall.SIGKILL || windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, g.id) != nil {
		_ = windows.TerminateJobObject(g.job, 128+uint32(sig)) // the job may be empty
	}
}

// awaitDaemons has nothing to wait for: no process leaves a job object.
func (*group) awaitDaemons() {}

func (g *group) close() { windows.Close(g.job) }

func exitOf(state *os.ProcessState) Exit { return Exit{Code: state.ExitCode()} }

func (o output) copy() {
	_, _ = io.Copy(o.to, o.r) // the writer knows of its own failure
}

// finish has nothing to do: the pipe ends with the job's processes.
func (output) finish() {}
