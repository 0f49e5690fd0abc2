package qsort

import (
	"context"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	keySize = 8
	golden  = 0x9e3779b97f4a7c15 // 2⁶⁴/φ, which is odd
)

// mix is SplitMix64's finalizer, a bijection.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// key returns key i of a job. No two are equal.
func key(seed uint64, i int64) uint64 { return mix(seed ^ uint64(i+1)*golden) }

// generate returns a cell's part of the keys.
func (s *scratch) generate(l layout, id vnode.ID) []uint64 {
	n := l.Size / keySize
	each := ceilDiv(n, int64(l.Cells))
	first := min(int64(id)*each, n)
	s.words = resized(s.words, int(min(each, n-first)))
	for i := range s.words {
		s.words[i] = key(l.Seed, first+int64(i))
	}
	return s.words
}

func (l layout) keyPivots() []uint64 {
	sample := make([]uint64, l.cells()*samplesPerCell)
	stride := l.Size / keySize / int64(len(sample))
	for i := range sample {
		sample[i] = key(l.Seed, int64(i)*stride)
	}
	slices.Sort(sample)
	return quantiles(sample, l.cells())
}

// sortKeys returns the keys of the text in order.
func (s *scratch) sortKeys() []uint64 {
	if s.words = resized(s.words, len(s.text)/keySize); len(s.words) > 0 {
		sortInto(s.words, cell.View[uint64](s.text))
	}
	return s.words
}

// summarize gives keys a Checksum that does not depend on their order, and a Hash
// that does: they are the coefficients of a polynomial, taken at golden.
func summarize(keys []uint64) summary {
	if len(keys) == 0 {
		return summary{}
	}
	var checksum, hash, last, descents uint64
	for _, key := range keys {
		if key < last {
			descents++
		}
		checksum, hash, last = checksum+mix(key), hash*golden+key, key
	}
	return summary{Count: int64(len(keys)), Checksum: checksum, Hash: hash, First: keys[0], Last: last, Disordered: descents > 0}
}

// followedBy returns the summary of s's keys and then t's.
func (s summary) followedBy(t summary) summary {
	if s.Count == 0 {
		return t
	}
	if t.Count == 0 {
		return s
	}
	for power, n := uint64(golden), t.Count; n > 0; power, n = power*power, n/2 {
		if n%2 == 1 {
			s.Hash *= power
		}
	}
	return summary{
		Count: s.Count + t.Count, Checksum: s.Checksum + t.Checksum, Hash: s.Hash + t.Hash,
		First: s.First, Last: t.Last, Disordered: s.Disordered || t.Disordered || s.Last > t.First,
	}
}

func (l layout) driveKeys(ctx context.Context, job cell.Job, r *Result) error {
	before, err := collectSummaries(ctx, job, l, tagGenerate, nil)
	if err != nil {
		return err
	}
	start := job.Elapsed()
	after, err := collectSummaries(ctx, job, l, tagSplit, cell.Bytes(l.keyPivots()))
	r.N, r.Seconds, r.Digest = l.Size/keySize, (job.Elapsed() - start).Seconds(), fmt.Sprintf("%016x", after.Hash)
	r.Passed = !after.Disordered && after.Count == r.N && after.Checksum == before.Checksum
	return err
}

// collectSummaries sends all cells a message, and joins the summaries that it leads to.
func collectSummaries(ctx context.Context, job cell.Job, l layout, tag int, data []byte) (all summary, err error) {
	if err := job.Multicast(ctx, l.all(), tag, data); err != nil {
		return all, err
	}
	each := make([]summary, l.cells())
	for range each {
		msg, err := job.Recv(ctx)
		if err != nil {
			return all, err
		}
		if each[msg.From], err = decode[summary](msg.Data); err != nil {
			return all, err
		}
	}
	for _, s := range each {
		all = all.followedBy(s)
	}
	return all, nil
}
