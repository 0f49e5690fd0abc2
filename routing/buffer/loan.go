package buffer

import (
	"io"
	"sync"
)

// MinLoan is the size from which a copy costs more than a loan, and the prompt receipt that ends it.
const MinLoan = 64 << 10

// fillBytes is how much of a loan is copied before the first look at whether that is still needed.
// It doubles after each, since a look may cost a system call.
const fillBytes = 32 << 10

// loan is the caller's memory, which stands in for a Shared's bytes until they have been copied.
type loan struct {
	mu     sync.RWMutex // held for reading while source is in use
	source []byte       // nil once it has been given back
	// The source stands for the bytes from start on, of which filled have been copied.
	start, filled int
}

// Borrow is Share of a copy of header and then source. The copy of source is put off, and if all
// other users release the buffer soon, it is never made. source must not change before [Shared.Return].
func Borrow(header, source []byte) *Shared {
	s := Share(Get(len(header) + len(source)))
	s.loan = &loan{source: source, start: copy(s.Bytes, header)}
	return s
}

// Return releases a buffer from [Borrow], and ends the use of its source. While others hold
// the buffer, it makes the copy piece by piece, and calls idle between the pieces.
func (s *Shared) Return(idle func()) {
	for n := fillBytes; s.loan != nil && s.users.Load() > 1 && !s.fill(n); n *= 2 {
		idle()
	}
	s.Release()
}

// Fill makes a copy that has been put off. On nil it does nothing.
func (s *Shared) Fill() {
	if s != nil && s.loan != nil {
		s.fill(len(s.Bytes))
	}
}

// fill copies up to n more bytes, and reports whether that was all.
func (s *Shared) fill(n int) (done bool) {
	l := s.loan
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.source != nil {
		if l.filled += Copy(s.Bytes[l.start+l.filled:], l.source[l.filled:min(l.filled+n, len(l.source))]); l.filled == len(l.source) {
			l.source = nil
		}
	}
	return l.source == nil
}

// WriteNow writes the bytes to w, which must not wait: the lender of a borrowed buffer would.
func (s Slice) WriteNow(w io.Writer) error {
	b := s.Bytes
	if s.Owner != nil && s.Owner.loan != nil {
		l := s.Owner.loan
		l.mu.RLock()
		defer l.mu.RUnlock()
		if at := cap(s.Owner.Bytes) - cap(b); l.source != nil && at+len(b) > l.start {
			header := max(l.start-at, 0)
			if _, err := w.Write(b[:header]); err != nil {
				return err
			}
			b = l.source[at+header-l.start:][:len(b)-header]
		}
	}
	_, err := w.Write(b)
	return err
}
