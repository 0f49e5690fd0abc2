// Package space runs a node's processes of spaces: it puts locks, waiting and
// the network around the state machines of package delivery, and finds the
// other processes of a space by its name.
package space

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/departed"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// maxProcesses bounds the spaces that a node is in at one time.
const maxProcesses = 1024

// errNodeStopped is what an open gets from a node that is on its way out.
var errNodeStopped = fmt.Errorf("%w: the node has left or is leaving", delivery.ErrClosed)

var errTooManySpaces = fmt.Errorf("the node is in %d spaces, which is the limit: close one first", maxProcesses)

// Manager is the processes of one node. Each has a port, to which the others send.
type Manager struct {
	net         *routing.Overlay
	members     *discovery.Membership
	name        string
	log         *slog.Logger
	unsubscribe func()
	keepers     sync.WaitGroup
	gone        *departed.Nodes
	pulse       pulse
	recent      atomic.Pointer[process] // the last of ports that was looked up

	// A process may take mu under its own lock. So the Manager never calls a process
	// while it holds mu.
	mu        sync.Mutex
	changed   cond.Var
	ports     map[uint64]*process
	lastPort  uint64
	stopping  bool // no new process starts, but to replace a mail holder
	closed    bool // nor does that
	replacing int  // the mail holders that are being replaced
	rendezvous
}

// NewManager takes the overlay's space channel, so it must come before its Start.
func NewManager(net *routing.Overlay, members *discovery.Membership, log *slog.Logger) *Manager {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	h := &Manager{
		net: net, members: members, name: members.Self().Name, log: log,
		ports: map[uint64]*process{},
	}
	h.searches, h.referrals = map[string]*search{}, map[string]referral{}
	h.gone = departed.New(func(to peer.ID, head, body []byte) { net.Send(to, routing.ChannelSpace, head, body) }, h.lose)
	net.Handle(routing.ChannelSpace, h.receive)
	h.unsubscribe = members.Subscribe(h.memberChanged)
	return h
}

// refusal returns why no process can start. One that takes over what a mail holder
// has kept is no new one, and starts until the node is closed.
func (h *Manager) refusal(kept *delivery.HeldMail) error {
	switch {
	case h.closed || h.stopping && kept == nil:
		return errNodeStopped
	case len(h.ports) >= maxProcesses && kept == nil:
		return errTooManySpaces
	}
	return nil
}

func (h *Manager) newSpace(name string, mailHolder bool, kept *delivery.HeldMail) (*process, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.refusal(kept); err != nil {
		return nil, err
	}
	h.pulse.run(true)
	h.lastPort++
	s := &process{host: h, name: name, port: h.lastPort, mailHolder: mailHolder, kept: kept}
	h.ports[s.port] = s
	return s, nil
}

func (h *Manager) closePort(port uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.ports, port)
	h.recent.Store(nil)
	h.pulse.run(len(h.ports) > 0)
}

// at returns the process with a port, or nil.
func (h *Manager) at(port uint64) *process {
	if s := h.recent.Load(); s != nil && s.port == port {
		return s
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.ports[port]
	h.recent.Store(s)
	return s
}

func (h *Manager) spaces() []*process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.ports))
}

func (h *Manager) memberChanged(m discovery.Member) {
	switch m.State {
	case discovery.Left, discovery.Failed:
		h.gone.Add(m.ID)
		h.lose(m.ID)
	case discovery.Alive, discovery.Leaving:
		h.gone.Remove(m.ID)
		for _, s := range h.spaces() {
			s.hail(m.ID)
		}
	default:
	}
}

// lose tells all who wait for a node that frames to or from it may be lost.
func (h *Manager) lose(node peer.ID) {
	h.mu.Lock()
	h.stopAwaiting(node)
	h.mu.Unlock()
	for _, s := range h.spaces() {
		s.lost(func(at ownership.Endpoint) bool { return at.Node == node })
	}
}

// Close ends every process at once.
func (h *Manager) Close() {
	h.stop(true)
	h.unsubscribe()
	for _, s := range h.spaces() {
		s.abort()
	}
	h.keepers.Wait()
	h.gone.Close()
}

func (h *Manager) stop(closed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopping, h.closed = true, h.closed || closed
	h.changed.Raise()
}

// kind is a frame's first byte. The ports of the receiver and the sender follow.
type kind byte

const (
	kindProcess   kind = iota + 1 // a frame of package delivery
	kindJoin                      // to a contact: node name, mail holder
	kindWelcome                   // from the contact; the body is the snapshot
	kindAbsent                    // the sender's port is closed
	kindProbe                     // to a node: clock, space name
	kindAnswer                    // clock, space name, a contact's port or 0, other probers
	kindRecruit                   // to a node: start a mail holder of the named space
	kindRecruited                 // whether it did
	kindContest                   // to a leader, or a node: space name, a note of package splitbrain
	kindReferral                  // to a node: space name, a node of the side that keeps it
)

func appendHead(w wire.Writer, k kind, to, from uint64) wire.Writer {
	w.Byte(byte(k))
	w.Uint(to)
	w.Uint(from)
	return w
}

func (h *Manager) send(to peer.ID, head wire.Writer, body []byte) {
	h.gone.Send(to, head, body)
}

func (h *Manager) receive(node peer.ID, head, body []byte) {
	r := wire.NewReader(head)
	k, port := kind(r.Byte()), r.Uint()
	from := ownership.Endpoint{Node: node, Port: r.Uint()}
	err := r.Err()
	switch {
	case err != nil:
	case k == kindProbe:
		err = h.probed(node, r)
	case k == kindAnswer:
		err = h.answered(node, r)
	case k == kindRecruit:
		err = h.recruited(from, r)
	case k == kindReferral:
		err = h.referred(r)
	case k == kindContest:
		err = h.contested(from, port, r)
	default:
		s := h.at(port)
		open := s != nil
		if open {
			open, err = s.receive(k, &from, r, body)
		}
		if !open && k != kindAbsent {
			h.send(node, appendHead(nil, kindAbsent, from.Port, port), nil)
		}
	}
	if err != nil {
		h.log.Warn("bad frame for a space", "node", node.Short(), "error", err)
	}
}
