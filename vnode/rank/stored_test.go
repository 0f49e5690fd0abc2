package rank

import (
	"os"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// loopback is the handlers of a job with one rank. It keeps what the rank sends to itself.
type loopback struct {
	turn  // nil: its ranks send little
	queue []cell.Message
}

func (l *loopback) Send(to vnode.ID, tag int, data []byte) {
	l.queue = append(l.queue, cell.Message{To: to, Tag: tag, Data: append([]byte(nil), data...)})
}

func (l *loopback) Multicast(vnode.Set, int, []byte) {}

func (l *loopback) Flush() bool { return false }

func (l *loopback) Next(cell.Cost) (_ cell.Message, ok bool) { return cell.Message{}, false }

// summing adds 0 to 9, each of which it sends to itself. It then waits for one more, with tag 1.
var summing = &program{size: 1, main: func(c *Comm) ([]byte, error) {
	var s struct {
		i   int64
		sum []int64
	}
	for s.sum = []int64{0}; s.i < 10; s.i++ {
		Safepoint(c, &s)
		got := []int64{0}
		Sendrecv(c, 0, []int64{s.i}, 0, got, 0)
		Sum(s.sum, got)
	}
	last := []int64{0}
	Recv(c, Any, 1, last)
	return []byte{byte(s.sum[0] + last[0])}, nil
}}

func (l *loopback) deliver(p *process) error {
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		if err := p.Handle(l, l.queue[0]); err != nil {
			return err
		}
	}
	return nil
}

// finish decodes a rank of summing, and sends it 100.
func finish(data []byte) (*process, error) {
	p, l := newProcess(summing, 0), &loopback{}
	defer p.Close()
	if err := p.UnmarshalBinary(data); err != nil {
		return nil, err
	}
	l.Send(0, tagMessage, append(appendHeader(nil, 0, 1, callRecv, typeOf[int64]()), bytesOf([]int64{100})...))
	return p, l.deliver(p)
}

// The file has a rank of summing that waits for its last message.
func TestAStoredRankGoesOn(t *testing.T) {
	data, err := os.ReadFile("testdata/format1.rank")
	if err != nil {
		t.Fatal(err)
	}
	if p, err := finish(data); err != nil || !p.Done || p.Result[0] != 145 {
		t.Errorf("got %+v, %v", p, err)
	}
	data[0] = format + 1
	if _, err := finish(data); err == nil || !strings.Contains(err.Error(), "or a later one") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestAMovedRankSaysThatItWaits(t *testing.T) {
	data, err := os.ReadFile("testdata/format1.rank")
	if err != nil {
		t.Fatal(err)
	}
	p := newProcess(summing, 0)
	if err := p.UnmarshalBinary(data); err != nil || p.Waiting().Text == "" {
		t.Errorf("got %+v, %v", p.Waiting(), err)
	}
}

func FuzzRank(f *testing.F) {
	data, _ := os.ReadFile("testdata/format1.rank") // the test above misses it
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := finish(data); err == nil {
			if _, err := p.AppendBinary(nil); err != nil {
				t.Errorf("a rank that was decoded cannot be encoded: %v", err)
			}
		}
	})
}
