// Package shared has an array of numbers that all processes of a space read and write.
//
// The array is cut into pages. Reads, writes and updates are linearizable within a page,
// and need no message if the process has a copy of it. The pages are spread over the
// processes and follow their joins and leaves, so the array may be larger than any node's
// memory. After a crash, an access to a page that went with it fails with [ErrLost].
//
// # How it works
//
// Page n is ID n of the space, and the process that holds the ID is the page's home.
// [vnode.Space.Serve] moves the homes. A home stores the page, and grants copies: either
// to any number of readers, or to one owner, who may write. Before it grants a copy that
// conflicts with others, it recalls those and waits until they are released.
//
// A reader that is cut off cannot be told of a recall. So it uses its copy only under a lease,
// and the home waits for that to run out. An owner needs no lease, as nobody else gets
// the page without it. That is also why only an owner's copy outlives the home's crash: a
// reader cannot tell a crash from a partition, beyond which the page may have changed.
//
// home.go and cache.go are the two sides of the protocol, as state machines, and message.go
// is what they say. array.go has the calls, and process.go the goroutines behind them.
package shared
