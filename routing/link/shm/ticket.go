package shm

// Ticket lets its holder make a pipe to an [Offer]. Its first half names the offer's
// socket, which any user of the host can see. Its second half is a secret, so it
// must travel encrypted, and only to a peer that is trusted.
type Ticket [32]byte
