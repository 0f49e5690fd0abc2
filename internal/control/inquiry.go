package control

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

// An inquiry asks one member for its snapshot. Both ways it is a datagram, and not a
// message: see [overlay.Overlay.SendInquiry]. Its first byte says whether the JSON
// that follows is compressed.
const (
	plainInquiry byte = iota
	packedInquiry

	// packAbove is the size from which compression is worth its memory and time.
	packAbove       = 32 << 10
	maxInquiryBytes = 8 << 20
	maxStackBytes   = 4 << 20
	// maxAnswering bounds the snapshots that a member takes at once for others.
	maxAnswering = 8
)

// inquiry has either a question or its answer.
type inquiry struct {
	Call uint64 `json:"call"`
	// Query has any Stacks only for the members whose stacks are wanted.
	Query    *inspect.Query    `json:"query,omitempty"`
	Snapshot *inspect.Snapshot `json:"snapshot,omitempty"`
}

// Inspector fills in one part of a snapshot, and returns soon after ctx ends.
type Inspector func(context.Context, inspect.Query, *inspect.Snapshot)

// HandleInspect adds to what a snapshot has, before the overlay starts.
func (s *Server) HandleInspect(parts ...Inspector) { s.inspectors = append(s.inspectors, parts...) }

// Snapshot describes this node, in a quarter of the query's patience or little more.
func (s *Server) Snapshot(ctx context.Context, q inspect.Query) *inspect.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, patience(q)/4)
	defer cancel()
	snap := &inspect.Snapshot{}
	if q.Stacks != "" { // first, so that they show none of our own looking
		buf := make([]byte, maxStackBytes)
		snap.Stacks = string(buf[:runtime.Stack(buf, true)])
	}
	s.meter.Complete(snap, s.net.Inspect(snap))
	for _, part := range s.inspectors {
		part(ctx, q, snap)
	}
	for _, p := range s.ownPrograms() {
		job := inspect.Job{ID: p.ID, App: p.App, Program: true, AgeSeconds: time.Since(p.began).Seconds()}
		if p.Waiting != nil {
			job.Waiting = p.Waiting()
		}
		snap.Drives = append(snap.Drives, job)
	}
	return snap
}

func patience(q inspect.Query) time.Duration {
	const usual, most = 2 * time.Second, time.Minute
	return min(cmp.Or(max(q.Patience, 0), usual), most)
}

func (s *Server) receiveInquiry(from peer.ID, data []byte) {
	in, ok := decodeInquiry(data)
	switch {
	case !ok:
	case in.Query != nil:
		s.answering.TryGo(func() error { // if not, the asker repeats it
			answer := inquiry{Call: in.Call, Snapshot: s.Snapshot(context.Background(), *in.Query)}
			data := answer.encode()
			for len(data) >= overlay.MaxDatagram && shrink(answer.Snapshot) {
				data = answer.encode()
			}
			s.net.SendInquiry(from, data)
			return nil
		})
	case in.Snapshot != nil:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rounds[in.Call].hear(from, in.Snapshot)
	}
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

func (in inquiry) encode() []byte {
	data := encode(in)
	if len(data) <= packAbove {
		return append([]byte{plainInquiry}, data...)
	}
	packed := bytes.NewBuffer([]byte{packedInquiry})
	w, _ := flate.NewWriter(packed, flate.BestSpeed) // the level is valid,
	_, _ = w.Write(data)                             // and a Buffer does not fail
	_ = w.Close()
	return packed.Bytes()
}

func decodeInquiry(data []byte) (in inquiry, ok bool) {
	if len(data) == 0 {
		return in, false
	}
	var r io.Reader = bytes.NewReader(data[1:])
	if data[0] == packedInquiry {
		r = io.LimitReader(flate.NewReader(r), maxInquiryBytes)
	}
	err := json.NewDecoder(r).Decode(&in)
	return in, err == nil
}
