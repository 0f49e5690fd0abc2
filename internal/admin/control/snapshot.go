package control

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// packAbove is the size from which compression is worth its memory and time.
	packAbove        = 32 << 10
	maxSnapshotBytes = 8 << 20
	maxStackBytes    = 4 << 20
	// maxSnapshots bounds those that a member takes at once for others.
	maxSnapshots = 8
	// datagramOverhead is more than the headers around a packed snapshot take.
	datagramOverhead = 128
)

// Inspector fills in one part of a snapshot, and returns soon after ctx ends.
type Inspector func(context.Context, inspect.Query, *inspect.Snapshot)

// HandleInspect adds parts to every snapshot. Call it before the overlay starts.
func (s *Server) HandleInspect(parts ...Inspector) { s.inspectors = append(s.inspectors, parts...) }

// Snapshot describes this node, in a quarter of the query's timeout or little more.
func (s *Server) Snapshot(ctx context.Context, q inspect.Query) *inspect.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(q)/4)
	defer cancel()
	snap := &inspect.Snapshot{Version: inspect.Version()}
	if q.FreshCPU {
		s.meter.FreshenCPU(ctx)
	}
	if q.Stacks != "" { // first, so that they do not show the inspectors' goroutines
		buf := make([]byte, maxStackBytes)
		snap.Stacks = string(buf[:runtime.Stack(buf, true)])
	}
	s.meter.Complete(snap, describeNetwork(snap, s.net.Stats()))
	for _, part := range s.inspectors {
		part(ctx, q, snap)
	}
	for _, p := range s.ownPrograms() {
		snap.Drives = append(snap.Drives, p.describe())
	}
	return snap
}

// describeNetwork fills in the overlay's part of a snapshot. It lists all the flows
// that need a relay, and busy says which of them have unacknowledged bytes.
func describeNetwork(s *inspect.Snapshot, stats routing.Stats) (busy map[string]bool) {
	s.Links, s.NextHops, busy = []inspect.Link{}, map[string][]string{}, map[string]bool{}
	s.Queues.RelayBytes = stats.RelayBytes
	for _, l := range stats.Links {
		s.Links = append(s.Links, inspect.Link{Peer: l.Peer.String(), Kind: string(l.Kind), Backbone: l.Backbone, RTTMicros: l.RTT.Microseconds()})
	}
	slices.SortFunc(s.Links, func(a, b inspect.Link) int { return cmp.Compare(a.Peer, b.Peer) })
	for _, f := range stats.Flows {
		s.SentBytes += f.SentBytes
		s.Queues.FlowBytes += f.UnackedBytes
		isRelay := func(hop peer.ID) bool { return hop != peer.ID{} && hop != f.To }
		if isRelay(f.NextHop) {
			s.NextHops[f.NextHop.Short()] = append(s.NextHops[f.NextHop.Short()], f.To.Short())
		}
		if isRelay(f.Via) && f.SentBytes > 0 {
			s.RelayedFlows = append(s.RelayedFlows, inspect.RelayedFlow{To: f.To.String(), Via: f.Via.String(), SentBytes: f.SentBytes})
			busy[f.To.String()] = f.UnackedBytes > 0
		}
	}
	return busy
}

func timeoutOf(q inspect.Query) time.Duration {
	const usual, most = 2 * time.Second, time.Minute
	return min(cmp.Or(max(q.Timeout, 0), usual), most)
}

func (s *Server) serveSnapshot(ctx context.Context, _ peer.ID, q inspect.Query) (packedSnapshot, error) {
	snap := s.Snapshot(ctx, q)
	packed := pack(snap)
	for len(packed.Data) > routing.MaxDatagram-datagramOverhead && shrink(snap) {
		packed = pack(snap)
	}
	return packed, nil
}

// shrink drops some of what can make a snapshot too large, if there is any.
func shrink(snap *inspect.Snapshot) bool {
	if cut := strings.LastIndex(snap.Stacks[:len(snap.Stacks)/2], "\n\n"); cut > 0 {
		snap.Stacks = snap.Stacks[:cut] + "\n\n(more goroutines are left out)\n"
		return true
	}
	if i := slices.IndexFunc(snap.Drives, func(j inspect.Job) bool { return j.Grid != nil }); i >= 0 {
		snap.Drives[i].Grid = nil
		return true
	}
	return false
}

// packedSnapshot is an encoded snapshot, which has to fit in a datagram.
type packedSnapshot struct {
	Data       []byte
	Compressed bool
}

func pack(snap *inspect.Snapshot) packedSnapshot {
	data := rpc.Marshal(snap)
	if len(data) <= packAbove {
		return packedSnapshot{Data: data}
	}
	var compressed bytes.Buffer
	w, _ := flate.NewWriter(&compressed, flate.BestSpeed) // the level is valid,
	_, _ = w.Write(data)                                  // and a Buffer does not fail
	_ = w.Close()
	return packedSnapshot{compressed.Bytes(), true}
}

// unpack returns nil for one that is malformed.
func (p packedSnapshot) unpack() (snap *inspect.Snapshot) {
	if p.Compressed {
		p.Data, _ = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(p.Data)), maxSnapshotBytes)) // what is cut short does not decode
	}
	if rpc.Unmarshal(p.Data, &snap) != nil {
		return nil
	}
	return snap
}
