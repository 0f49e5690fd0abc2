package shm

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func offer(t testing.TB) *Offer {
	o, err := NewOffer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(o.Close)
	return o
}

func newPair(t testing.TB, o *Offer) (a, b *Pipe) {
	b, err := Redeem(o.Ticket)
	if err != nil {
		t.Fatal(err)
	}
	if a, err = o.Accept(); err != nil || !b.Accepted(t.Context()) {
		t.Fatalf("the pipe was not accepted: %v", err)
	}
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

// send writes data in pieces of any size, and sleeps whenever the ring is full.
func send(p *Pipe, rng *rand.Rand, data []byte) error {
	for len(data) > 0 || p.spill.Len() > 0 {
		if p.spill.Len() > 0 {
			if err := p.AwaitRoom(); err != nil {
				return err
			}
		} else {
			n := min(len(data), rng.IntN(1<<rng.IntN(22)))
			if _, err := p.Write(data[:n]); err != nil {
				return err
			}
			data = data[n:]
		}
		if err := p.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// take reads in place, or copies a piece of any size.
func take(p *Pipe, rng *rand.Rand) ([]byte, error) {
	if rng.IntN(2) == 0 {
		return p.Next()
	}
	b := make([]byte, 1+rng.IntN(1<<rng.IntN(19)))
	n, err := p.Read(b)
	return b[:n], err
}

// A wake-up that is lost, either way, makes this hang.
func TestBytesCrossBothWaysAtOnce(t *testing.T) {
	want := make([]byte, 12*ringBytes+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	a, b := newPair(t, offer(t))
	var watching, working sync.WaitGroup
	for seed, p := range []*Pipe{a, b} {
		working.Go(func() {
			if err := send(p, rand.New(rand.NewPCG(uint64(seed), 0)), want); err != nil {
				t.Error(err)
			}
		})
		working.Add(1)
		rng, rest, finished := rand.New(rand.NewPCG(uint64(seed), 1)), want, sync.OnceFunc(working.Done)
		watching.Go(func() {
			defer finished()
			_ = p.Watch(func() error { // it ends with the interrupt
				for len(rest) > 0 {
					got, err := take(p, rng)
					if len(got) == 0 {
						return err
					}
					if !bytes.HasPrefix(rest, got) {
						t.Errorf("the stream differs %d bytes before its end", len(rest))
					}
					rest = rest[len(got):]
				}
				finished()
				return nil
			})
		})
	}
	working.Wait()
	a.Interrupt()
	watching.Wait()
}

// More rings than the socket holds must all be heard, or this hangs.
func TestEveryByteWakesASleeper(t *testing.T) {
	a, b := newPair(t, offer(t))
	asleep := make(chan struct{}, 1)
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = b.Watch(func() error { // it ends with the interrupt
			if n, _ := b.Read(make([]byte, 1)); n > 0 {
				_, _ = b.Read(make([]byte, 1))
				asleep <- struct{}{}
			}
			return nil
		})
	})
	for range 2000 {
		_, _ = a.Write([]byte{1})
		_ = a.Flush()
		<-asleep
	}
	b.Interrupt()
	watching.Wait()
}

// A bell whose socket is full before its rings are read would never be heard again.
func TestABellHoldsItsRingsWhateverTheSystemsDefault(t *testing.T) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(ends[1])
	if err := unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 1); err != nil {
		t.Fatal(err)
	}
	b, err := newSocketDoorbell(ends[0])
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	for range 2 * maxUnreadRings {
		b.ring()
	}
	if held, err := unix.IoctlGetInt(ends[1], unix.TIOCINQ); held != 2*maxUnreadRings {
		t.Errorf("the socket holds %d of %d rings (%v)", held, 2*maxUnreadRings, err)
	}
}

func TestLightTrafficStaysInTheFirstPages(t *testing.T) {
	a, b := newPair(t, offer(t))
	message, got := bytes.Repeat([]byte{1}, 100), make([]byte, 200)
	for range 2 * ringBytes / len(message) {
		_, _ = a.Write(message)
		_ = a.Flush()
		if n, err := b.Read(got); n != len(message) || err != nil {
			t.Fatal(n, err)
		}
		_, _ = b.Read(got)
	}
	if used := bytes.LastIndexByte(a.out.data[:ringBytes], 1); used > warmBytes+2*len(message) {
		t.Errorf("it has written as far as %d", used)
	}
}

func TestThePeersEndComesAfterItsLastWords(t *testing.T) {
	a, b := newPair(t, offer(t))
	_, _ = a.Write([]byte("bye"))
	_ = a.Flush()
	a.Close()
	b.Mute(true)
	if err := b.Watch(func() error { return nil }); !errors.Is(err, io.EOF) {
		t.Errorf("Watch: %v", err)
	}
	if got, err := io.ReadAll(b); string(got) != "bye" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	o := offer(t)
	traces := func() int {
		files, _ := os.ReadDir("/proc/self/fd")
		maps, _ := os.ReadFile("/proc/self/maps")
		return len(files) + bytes.Count(maps, []byte("phx-link"))
	}
	newPair(t, o) // the first starts Go's poller
	before := traces()
	a, b := newPair(t, o)
	during := traces()
	a.Close()
	b.Close()
	if after := traces(); during <= before || after != before {
		t.Errorf("files and mappings: %d, %d with a pipe, and then %d", before, during, after)
	}
}

// A message may hold any bytes, also those of a header that is yet to come in their place.
func TestOldDataIsNeverTakenForAHeader(t *testing.T) {
	a, b := newPair(t, offer(t))
	forged := make([]byte, maxSegment)
	for at := uint64(lineBytes); at+lineBytes < ringBytes; at += lineBytes {
		binary.LittleEndian.PutUint64(forged[at-headerWordBytes:], stamp(ringBytes+at)|1)
	}
	for _, want := range [][]byte{forged, {1}, {2}, {3}} {
		_, _ = a.Write(want)
		_ = a.Flush()
		if got, err := b.Next(); !bytes.Equal(got, want) {
			t.Fatalf("%d bytes came for %d: %v", len(got), len(want), err)
		}
		if got, err := b.Next(); got != nil || err != nil {
			t.Fatalf("%d bytes came that nobody has sent: %v", len(got), err)
		}
	}
}

// After 64 TiB the stamps start over, and one of them is zero.
func TestAnEmptyLineIsNeverTakenForAHeader(t *testing.T) {
	a, b := newPair(t, offer(t))
	const start = lineBytes<<(64-stampShift) - 2*lineBytes
	a.out.start, a.out.head, b.in.next, b.in.released = start, start, start, start
	_, _ = a.Send([]byte{1})
	for _, want := range []int{1, 0} {
		if got, err := b.Next(); len(got) != want || err != nil {
			t.Fatalf("%d bytes came for %d: %v", len(got), want, err)
		}
	}
}

// FuzzScribbling has the peer write anything over a header and over its position.
func FuzzScribbling(f *testing.F) {
	f.Add(stamp(0)|(maxSegment+1), uint64(0))
	f.Add(stamp(0)|jumpAfter|maxSegment, uint64(1<<63))
	f.Add(stamp(0)|5, uint64(ringBytes+1))
	f.Add(stamp(lineBytes)|5, uint64(lineBytes))
	f.Fuzz(func(t *testing.T, header, head uint64) {
		a, _ := newPair(t, offer(t))
		a.in.header(0).Store(header)
		buf := make([]byte, 2*ringBytes)
		size := int(header % jumpAfter)
		corrupt := isStamped(header, 0) && (size == 0 || size > maxSegment)
		if n, err := a.Read(buf); corrupt != errors.Is(err, ErrCorrupt) || n != 0 && n != size {
			t.Errorf("with a header of %x, it read %d: %v", header, n, err)
		}
		_, _ = a.Write(buf[:maxSegment])
		_ = a.Flush()
		a.out.control.head.Store(head)
		if _, err := a.Write(buf); (head >= ringBytes || head%lineBytes != 0) != errors.Is(err, ErrCorrupt) {
			t.Errorf("with a head of %d: %v", head, err)
		}
	})
}

func TestMemoryThatCanShrinkIsRefused(t *testing.T) {
	memory, err := unix.MemfdCreate("unsealed", 0)
	if err != nil || unix.Ftruncate(memory, memoryBytes) != nil {
		t.Fatal(err)
	}
	defer unix.Close(memory)
	if _, _, err := mapRings(memory); err == nil {
		t.Error("it was mapped")
	}
}

func TestACallerWithoutTheSecretIsPassedOver(t *testing.T) {
	o := offer(t)
	guess := o.Ticket
	guess[len(guess)-1]++
	stranger, err := Redeem(guess)
	if err != nil {
		t.Fatal(err)
	}
	newPair(t, o)
	if stranger.Accepted(t.Context()) {
		t.Error("the stranger has a pipe")
	}
}

func TestAPipeThatIsNotTakenIsGivenUp(t *testing.T) {
	p, err := Redeem(offer(t).Ticket)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if cancel(); p.Accepted(ctx) {
		t.Error("it counts as accepted")
	}
}

func TestAnotherUserGetsNoPipe(t *testing.T) {
	const nobody = 65534
	o, redeemed := offer(t), make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the raw call changes the user of this thread alone
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, ^uintptr(0), nobody, ^uintptr(0)); errno != 0 || os.Getuid() == nobody {
			close(redeemed)
			return
		}
		_, err := Redeem(o.Ticket)
		redeemed <- err
	}()
	if err, tried := <-redeemed; !tried {
		t.Skip("only root can be another user")
	} else if !errors.Is(err, errOtherUser) {
		t.Errorf("Redeem: %v", err)
	}
	if _, err := o.Accept(); err == nil {
		t.Error("it was accepted")
	}
}
