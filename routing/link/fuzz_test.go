package link

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"
)

// recording is a stream whose peer has said all that it will.
type recording struct {
	io.Reader
	bytes.Buffer
}

func (r *recording) Read(b []byte) (int, error) { return r.Reader.Read(b) }
func (*recording) Flush() error                 { return nil }
func (*recording) Close() error                 { return nil }

func FuzzGreeting(f *testing.F) {
	f.Add(binary.LittleEndian.AppendUint64([]byte{Version, byte(Query)}, 7))
	f.Add(append([]byte{Version, byte(Member)}, make([]byte, 8+proposalBytes)...))
	f.Add(binary.LittleEndian.AppendUint64([]byte{Version + 1, byte(Probe)}, 7))
	f.Add([]byte{Version})
	f.Fuzz(func(t *testing.T, said []byte) {
		stream := &recording{Reader: bytes.NewReader(said)}
		answerer := &Conn{Stream: stream}
		if _, err := answerer.awaitGreeting(t.Context(), shmPolicy{}); err != nil {
			return
		}
		again := &recording{Reader: &stream.Buffer}
		dialler := &Conn{Stream: again, Purpose: answerer.Purpose, Serial: answerer.Serial}
		if _, err := dialler.greet(t.Context(), shmPolicy{}); err != nil || !bytes.HasPrefix(said[1:], again.Bytes()[1:2+8]) {
			t.Errorf("%x was taken for %x (%v)", said, again.Bytes(), err)
		}
	})
}

// FuzzAddr checks that a dial, which splits an address twice, goes where it was told.
func FuzzAddr(f *testing.F) {
	for _, addr := range []string{"", "host", "host:1", "[::1]:2", "::1", "fe80::1%eth0", "a:b:c", "[a"} {
		f.Add(addr)
	}
	f.Fuzz(func(t *testing.T, addr string) {
		host, port, err := SplitAddr(addr, DefaultPort)
		if err != nil {
			return
		}
		if h, p, err := SplitAddr(joinAddr(host, port), 1); err != nil || h != host || p != port {
			t.Errorf("%q is %q and %d, and then %q and %d (%v)", addr, host, port, h, p, err)
		}
	})
}
