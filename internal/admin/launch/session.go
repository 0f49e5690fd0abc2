package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// hangUpGrace is how long ssh has to end by itself, after its input has.
	hangUpGrace = 2 * time.Second
	// sshFailed is the exit code by which ssh tells its own failure from the command's.
	sshFailed = 255
	// notFound is a shell's, also for a program whose loader is missing.
	notFound = 127
)

// session is the launcher's end of the one SSH connection to a host. Its methods
// are for one goroutine at a time, but for Dial and close.
type session struct {
	ssh       *child.Process
	in        io.WriteCloser
	out       *bufio.Reader
	output    child.Tail // ssh's standard error, and whatever the login has printed
	mux       *yamux.Session
	agent     *rpc.Stream[request, reply]
	agentConn net.Conn // the connection of that stream

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	close   func() // waits for ssh, and for every goroutine

	timeout  time.Duration
	doing    string
	watchdog *time.Timer // kills ssh when a step takes too long
}

// connect starts ssh. It has no terminal, so that no jump host can prompt either.
func connect(cfg *Config, host string, oldSSH bool) (*session, error) {
	// cmd.StdoutPipe would drop what is unread when ssh exits.
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	s := &session{out: bufio.NewReader(out), timeout: cfg.Timeout}
	cmd := exec.Command(cfg.SSH[0], slices.Concat(cfg.SSH[1:], sshArgs(host, oldSSH))...)
	cmd.Stdout, cmd.Stderr = stdout, &s.output
	if s.in, err = cmd.StdinPipe(); err == nil {
		s.ssh, err = child.Start(cmd)
	}
	if err != nil {
		out.Close()
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	// A master connection of ssh has the pipes too, and may keep them open.
	abort := func() {
		s.ssh.Kill()
		s.in.Close()
		out.Close()
	}
	s.watchdog = time.AfterFunc(s.timeout, abort)
	s.close = sync.OnceFunc(func() {
		s.end()
		s.in.Close()
		select {
		case <-s.ssh.Done():
		case <-time.After(hangUpGrace):
		}
		abort()
		s.ssh.Wait()
		s.running.Wait()
	})
	return s, nil
}

// step names what the host is to do next, and restarts the timeout.
func (s *session) step(doing string) {
	s.doing = doing
	s.watchdog.Reset(s.timeout)
}

// attempt runs steps. If they fail, it closes the session and says why.
func (s *session) attempt(ctx context.Context, steps func() error) error {
	defer context.AfterFunc(ctx, func() { s.in.Close(); s.ssh.Kill() })()
	err := steps()
	inTime := s.watchdog.Stop()
	if err == nil && inTime {
		return nil
	}
	s.close()
	if !inTime {
		err = fmt.Errorf("nothing happened for %v while %s (--timeout)", s.timeout, s.doing)
		if said := lastLines(&s.output, 1); said != "" {
			return fmt.Errorf("%w; its last words were %q", err, said)
		}
	} else if errors.Is(err, errHungUp) {
		return s.whyHungUp()
	}
	return err
}

func (s *session) whyHungUp() error {
	exit := s.ssh.Wait()
	why := cmp.Or(lastLines(&s.output, 4), "ssh: "+exit.String())
	switch {
	case strings.Contains(why, "Host key verification failed"):
		why += "; launch answers no prompt, so log in once with ssh"
	case exit.Code == sshFailed && strings.Contains(why, "Permission denied"):
		why += "; launch answers no prompt, so use ssh-agent or a master connection"
	case s.doing == "starting phx" && (exit.Code == notFound || strings.Contains(why, "GLIBC")):
		why += "; a build of phx with CGO_ENABLED=0 needs no library there"
	}
	return fmt.Errorf("%s: %s", s.doing, why)
}

// What ssh says when a connection is dropped before the login, as sshd does beyond its
// MaxStartups, and when it is refused. A refusal at a jump host says both.
var (
	saysDropped = regexp.MustCompile(`_exchange_identification|Connection (closed|reset) by`)
	saysRefused = regexp.MustCompile(`(?i)(permission|access) denied|host key verification failed|authentication fail|` +
		`account has expired|open failed|connection refused|could not resolve|no route to|timed out`)
	saysTooOld = regexp.MustCompile(`(?i)bad configuration option: remotecommand`)
)

// loginFailed reports whether ssh itself has failed before the login, with such words.
// The session must be closed.
func (s *session) loginFailed(words *regexp.Regexp) bool {
	return s.doing == "logging in" && s.ssh.Wait().Code == sshFailed && words.MatchString(lastLines(&s.output, child.TailBytes))
}

// openTunnel follows bootstrap. The node's connections are passed on to relay.
func (s *session) openTunnel(relay string) (err error) {
	if s.mux, err = multiplex(yamux.Client, s.out, s.in, s.running.Go); err != nil {
		return err
	}
	context.AfterFunc(s.life, func() { s.mux.Close() })
	if s.agentConn, err = s.mux.Open(s.life); err != nil {
		return errHungUp
	}
	s.agent = rpc.NewStream[request, reply](s.agentConn)
	s.running.Go(func() { forward(s.life, s.mux.Accept, dialTCP(relay)) })
	return nil
}

// ask sends a request, and waits until it has been carried out.
func (s *session) ask(req request) (reply, error) {
	s.agent.Send(req)
	r, err := s.agent.Receive()
	switch {
	case err != nil:
		return r, errHungUp
	case r.Done != req.Do:
		return r, errors.New(cmp.Or(printable(r.Error), "its node has left again"))
	}
	return r, nil
}

// Dial makes a session the [link.Network] on which every address is its node's.
func (s *session) Dial(ctx context.Context, _ string) (net.Conn, error) { return s.mux.Open(ctx) }

func (s *session) Listen(string) (net.Listener, error) { return nil, errors.ErrUnsupported }

// lastLines joins up to n of the last lines that are not blank.
func lastLines(output *child.Tail, n int) string {
	var lines []string
	for line := range strings.Lines(output.String()) {
		if line = strings.Trim(printable(line), ". "); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-n):], "; ")
}

// printable makes what a host has sent fit for the user's terminal.
func printable(s string) string {
	return controlCharacter.ReplaceAllString(strings.ToValidUTF8(s, "\ufffd"), " ")
}

var controlCharacter = regexp.MustCompile(`\p{Cc}`)
