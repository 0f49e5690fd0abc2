package launch

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	ssh     *child.Process
	in      *os.File
	out     *bufio.Reader
	said    lastWords
	mux     *yamux.Session
	control net.Conn
	reports chan report // closed when the agent has gone

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	close   func() // waits for ssh, and for every goroutine

	patience time.Duration
	doing    string
	watchdog *time.Timer // kills ssh when a step takes too long
}

// connect starts ssh. It has no terminal, so that no jump host can prompt either.
func connect(cfg *Config, host string, oldSSH bool) (*session, error) {
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	if err != nil {
		in.Close()
		return nil, err
	}
	defer stdout.Close()

	s := &session{in: in, out: bufio.NewReader(out), reports: make(chan report, 1), patience: cfg.Timeout}
	cmd := exec.Command(cfg.SSH[0], slices.Concat(cfg.SSH[1:], sshArgs(host, oldSSH))...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &s.said
	if s.ssh, err = child.Start(cmd); err != nil {
		in.Close()
		out.Close()
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	// A master connection of ssh has the pipes too, and may keep them open.
	abort := func() {
		s.ssh.Kill()
		in.Close()
		out.Close()
	}
	s.watchdog = time.AfterFunc(s.patience, abort)
	s.close = sync.OnceFunc(func() {
		s.end()
		in.Close()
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

// step gives the host its patience anew.
func (s *session) step(doing string) {
	s.doing = doing
	s.watchdog.Reset(s.patience)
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
		err = fmt.Errorf("nothing happened for %v while %s (--timeout)", s.patience, s.doing)
		if said := s.said.lines(1); said != "" {
			return fmt.Errorf("%w; its last words were %q", err, said)
		}
	} else if errors.Is(err, errHungUp) {
		return s.whyHungUp()
	}
	return err
}

func (s *session) whyHungUp() error {
	exit := s.ssh.Wait()
	why := cmp.Or(s.said.lines(4), "ssh: "+exit.String())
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

// loginSaid reports whether ssh itself has failed before the login, with such words.
// The session must be closed.
func (s *session) loginSaid(words *regexp.Regexp) bool {
	return s.doing == "logging in" && s.ssh.Wait().Code == sshFailed && words.MatchString(s.said.lines(maxLastBytes))
}

// openTunnel follows bootstrap. The node's connections are passed on to relay.
func (s *session) openTunnel(relay string) (err error) {
	if s.mux, err = multiplex(yamux.Client, s.out, s.in, s.running.Go); err != nil {
		return err
	}
	context.AfterFunc(s.life, func() { s.mux.Close() })
	if s.control, err = s.mux.Open(s.life); err != nil {
		return errHungUp
	}
	s.running.Go(func() { forward(s.life, s.mux.Accept, dialTCP(relay)) })
	s.running.Go(func() {
		defer close(s.reports)
		for reports := json.NewDecoder(s.control); ; {
			var r report
			if reports.Decode(&r) != nil {
				return
			}
			select {
			case s.reports <- r:
			case <-s.life.Done():
				return
			}
		}
	})
	return nil
}

func (s *session) send(o order) error { return json.NewEncoder(s.control).Encode(o) }

// ask sends an order, and waits until it has been carried out.
func (s *session) ask(o order) (report, error) {
	if s.send(o) != nil {
		return report{}, errHungUp
	}
	r, ok := <-s.reports
	switch {
	case !ok:
		return r, errHungUp
	case r.Done != o.Do:
		return r, errors.New(cmp.Or(printable(r.Error), "its node has left again"))
	}
	return r, nil
}

// Dial makes a session the [link.Network] on which every address is its node's.
func (s *session) Dial(ctx context.Context, _ string) (net.Conn, error) { return s.mux.Open(ctx) }

func (s *session) Listen(string) (net.Listener, error) { return nil, errors.ErrUnsupported }
