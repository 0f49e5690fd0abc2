package distribution

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

func (w *world) offer() Blob {
	b, release, err := w.nodes[0].Offer(w.file)
	w.must(err)
	w.t.Cleanup(release)
	return b
}

// fetch has the nodes fetch at once, and keep the blob to the end of the test.
func (w *world) fetch(b Blob, nodes ...*node) {
	var fetching sync.WaitGroup
	for _, n := range nodes {
		fetching.Go(func() {
			path, release, err := n.Fetch(w.t.Context(), b, w.nodes[0].net.ID())
			if err != nil {
				w.t.Errorf("%s: %v", n.name, err)
				return
			}
			w.t.Cleanup(release)
			w.holds(path)
			if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode()&0o100 == 0 {
				w.t.Errorf("%s is not executable: %v", path, err)
			}
		})
	}
	fetching.Wait()
}

func TestFetchersSupplyEachOtherAtOnceOrLater(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.trunk.rate = 1e6
		w.start("a0 b1 a2 b3 a4 b5 a6")
		b := w.offer()
		if runtime.GOOS != "windows" {
			w.must(os.Remove(w.file))
		}
		w.fetch(b, w.nodes[1:4]...)
		for _, late := range w.nodes[4:] {
			w.fetch(b, late)
		}
		w.fetch(b, w.nodes[0], w.nodes[0])
		w.carried("the trunk", w.trunk, 1, 1.45)
		w.carried("the source", &w.nodes[0].uplink, 1, 1.3)
	})
}

func TestADamagedBlobIsFetchedAgain(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		b := w.offer()
		path, release, err := w.nodes[1].Fetch(w.t.Context(), b, w.nodes[0].net.ID())
		w.must(err)
		release()
		w.write(path, make([]byte, small))
		w.fetch(b, w.nodes[1])
	})
}

func TestAHolderWhoseCopyWasDamagedIsBypassed(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1 a2")
		b := w.offer()
		path, release, err := w.nodes[1].Fetch(w.t.Context(), b, w.nodes[0].net.ID())
		w.must(err)
		defer release()
		w.write(path, make([]byte, small))
		start := time.Now()
		if w.fetch(b, w.nodes[2]); time.Since(start) < stallLimit {
			w.t.Error("the damaged copy was never tried")
		}
	})
}

func TestAFetchEndsWithItsOffer(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.slowly()
		w.start("a0 a1")
		b, release, err := w.nodes[0].Offer(w.file)
		w.must(err)
		time.AfterFunc(time.Second, release)
		if _, _, err := w.nodes[1].Fetch(w.t.Context(), b, w.nodes[0].net.ID()); !errors.Is(err, errNotOffered) {
			w.t.Errorf("the fetch returned %v", err)
		}
	})
}

func TestTheCacheEvictsTheOldestThatIsNotPinned(t *testing.T) {
	simulate(t, 0, func(w *world) {
		c := cache{w.t.TempDir(), 300}
		use := func(id byte) (unpin func()) {
			time.Sleep(time.Second) // simulated
			path, unpin, err := c.pin(w.t.Context(), Blob{Sum: [32]byte{id}, Size: 100})
			w.must(err)
			w.write(path, nil)
			return unpin
		}
		has := func(ids ...byte) {
			w.t.Helper()
			var want []string
			for _, id := range ids {
				want = append(want, Blob{Sum: [32]byte{id}, Size: 100}.String())
			}
			w.lists(c.dir, want...)
		}
		defer use(1)()
		for _, id := range []byte{2, 3, 2, 4} {
			use(id)()
		}
		has(1, 2, 4)
		defer use(5)()
		defer use(6)()
		unpin := use(7)
		has(1, 5, 6, 7)
		unpin()
		has(1, 5, 6)
	})
}

func FuzzBlobText(f *testing.F) {
	f.Add(Blob{Sum: [32]byte{1, 31: 2}, Size: 3}.String())
	f.Add("00--1")
	f.Fuzz(func(t *testing.T, text string) {
		var b, again Blob
		if b.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(b.String())); err != nil || again != b || b.Size < 0 {
			t.Errorf("%q is %v, and then %v: %v", text, b, again, err)
		}
	})
}
