package shm

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A pipe is made in three steps, between which the two ends talk over a channel of
// their own. No step waits for the other process, but the last.
//
//  1. One end makes an [Offer]: it listens on an abstract Unix socket, which only
//     this network namespace can reach. It sends the other the ticket.
//  2. The other calls [Redeem]: it connects, makes the memory, and passes it with
//     the ticket's secret. It says whether that has worked.
//  3. The first calls [Offer.Accept] and rings, for which [Pipe.Accepted] waits.

// backlog leaves room for other processes that connect to an offer's socket.
const backlog = 16

const socketType = unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

var errOtherUser = errors.New("the other process is another user's")

func (t Ticket) secret() []byte { return t[len(t)/2:] }

func (t Ticket) address() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@phx-" + hex.EncodeToString(t[:len(t)/2])}
}

// Offer is the first step towards a pipe.
type Offer struct {
	Ticket   Ticket
	listener int
}

// NewOffer returns an offer, which must be closed.
func NewOffer() (*Offer, error) {
	listener, err := unix.Socket(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	o := &Offer{listener: listener}
	_, _ = rand.Read(o.Ticket[:]) // it never fails
	if err := errors.Join(unix.Bind(listener, o.Ticket.address()), unix.Listen(listener, backlog)); err != nil {
		o.Close()
		return nil, fmt.Errorf("listen on a Unix socket: %w", err)
	}
	return o, nil
}

// Close withdraws the offer. A pipe that was accepted lives on.
func (o *Offer) Close() { unix.Close(o.listener) }

// Accept returns the pipe that the ticket's holder says it has made.
func (o *Offer) Accept() (*Pipe, error) {
	for range backlog + 1 {
		socket, _, err := unix.Accept4(o.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err != nil {
			return nil, os.NewSyscallError("accept", err)
		}
		memory, ok := o.receive(socket)
		if !ok {
			unix.Close(socket)
			continue
		}
		p, err := open(socket, memory, 0)
		if err == nil {
			p.doorbell.ring()
		}
		return p, err
	}
	return nil, errors.New("only other processes have connected")
}

// receive returns the memory that the ticket's holder has sent, if that is who calls.
func (o *Offer) receive(socket int) (memory int, ok bool) {
	if !sameUser(socket) {
		return 0, false
	}
	secret, rights := make([]byte, len(o.Ticket.secret())), make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, secret, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, false
	}
	var files []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) > 0 {
		files, _ = unix.ParseUnixRights(&messages[0]) // what cannot be parsed is no file
	}
	if len(files) == 1 && subtle.ConstantTimeCompare(secret, o.Ticket.secret()) == 1 {
		return files[0], true
	}
	for _, file := range files {
		unix.Close(file)
	}
	return 0, false
}

// Redeem returns a pipe to the maker of a ticket. It fails unless that is a process
// of the same user, kernel and network namespace.
func Redeem(t Ticket) (*Pipe, error) {
	socket, err := connect(t)
	if err != nil {
		return nil, err
	}
	memory, err := sendMemory(socket, t)
	if err != nil {
		unix.Close(socket)
		return nil, err
	}
	return open(socket, memory, 1)
}

// Redeemable reports whether the maker of a ticket is such a process.
func Redeemable(t Ticket) bool {
	socket, err := connect(t)
	if err == nil {
		unix.Close(socket)
	}
	return err == nil
}

func connect(t Ticket) (socket int, err error) {
	if socket, err = unix.Socket(unix.AF_UNIX, socketType, 0); err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err = os.NewSyscallError("connect", unix.Connect(socket, t.address())); err == nil && !sameUser(socket) {
		err = errOtherUser
	}
	if err != nil {
		unix.Close(socket)
	}
	return socket, err
}

func sendMemory(socket int, t Ticket) (memory int, err error) {
	if memory, err = newMemory(); err != nil {
		return 0, err
	}
	if err := unix.Sendmsg(socket, t.secret(), unix.UnixRights(memory), nil, unix.MSG_NOSIGNAL); err != nil {
		unix.Close(memory)
		return 0, os.NewSyscallError("sendmsg", err)
	}
	return memory, nil
}

// Accepted waits to learn whether the other end has taken a redeemed pipe. It
// closes one that is not taken before ctx ends.
func (p *Pipe) Accepted(ctx context.Context) bool {
	stop := context.AfterFunc(ctx, p.Interrupt)
	_, err := p.doorbell.(*socketDoorbell).Read(make([]byte, 1))
	if !stop() || err != nil {
		p.Close()
		return false
	}
	return true
}

func sameUser(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}

// open takes over both files. The end with a side of 0 or 1 reads that ring.
func open(socket, memory, side int) (*Pipe, error) {
	defer unix.Close(memory)
	b, err := newSocketDoorbell(socket)
	if err != nil {
		return nil, err
	}
	rings, unmap, err := mapRings(memory)
	if err != nil {
		b.Close()
		return nil, err
	}
	return newPipe(rings[side], rings[1-side], b, unmap), nil
}
