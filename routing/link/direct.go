package link

// Direct is a [Stream] whose calls do not wait, so that any goroutine can use it in
// passing. Read returns 0 and no error if nothing has come. Write takes all, and
// Flush keeps what finds no room for the next Flush.
//
// Read and Mute are for one goroutine at a time, as are Write, Flush and Room. Close
// is for when all other calls have returned.
type Direct interface {
	Stream
	// Watch calls look at once, and again whenever more may have come since Read last
	// found nothing. It returns look's error, or that of the link.
	Watch(look func() error) error
	// Mute(true) spares the system the waking of Watch, while somebody keeps reading.
	// After Mute(false), the caller must read until it finds nothing.
	Mute(bool)
	// Room returns how much can be written now, up to want. It is 0 while Flush has
	// kept anything.
	Room(want int) int
	// AwaitRoom returns when it is worth calling Flush and Room again.
	AwaitRoom() error
	// Interrupt ends the link, and the calls that wait.
	Interrupt()
}

// Lender is a [Direct] that can be read without a copy.
type Lender interface {
	// Take returns the next n bytes, up to 256 KiB, or nil if they have not all come.
	// They are valid until the next Take or Read, and a faulty peer can change them.
	Take(n int) ([]byte, error)
}
