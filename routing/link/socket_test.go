package link

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestASocketKeepsLargeBuffersOnlyWhileItNeedsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		from, to := &socket{Conn: a, buffered: true}, &socket{Conn: b, buffered: true}
		carry := func(n int, wantLarge bool) {
			t.Helper()
			sent, got := bytes.Repeat([]byte{byte(n)}, n), make([]byte, n)
			go func() {
				_, _ = from.Write(sent)
				_ = from.flush()
			}()
			if _, err := io.ReadFull(to, got); err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("%d bytes have changed on their way (%v)", n, err)
			}
			if synctest.Wait(); cap(from.out) > keptSocketBuffer != wantLarge || len(to.in) > keptSocketBuffer != wantLarge {
				t.Errorf("after %d bytes the buffers have %d and %d", n, cap(from.out), len(to.in))
			}
		}
		carry(100_001, true)
		carry(7, true)
		time.Sleep(2 * socketBufferLife)
		carry(9, false)
		carry(100_003, true)
	})
}
