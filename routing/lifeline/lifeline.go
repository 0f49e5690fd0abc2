// Package lifeline lets a process know for certain that a node on its machine has died.
//
// A node's lifeline is a pipe that only the node can write to. A witness opens it for
// reading, through /proc, while the node runs. The system closes the node's end when the
// process exits, however it does, and so wakes the witness. A stopped process keeps
// its end open, and no firewall can close it.
//
// A node writes one byte before it says goodbye. Nobody reads that, so every witness
// can tell a leave from a death, even one that has not had the goodbye yet.
//
// Only Linux has lifelines. A process that cannot open one, as another user's or that of
// another PID namespace, is no witness.
package lifeline

import "os"

// Address says where a lifeline is. The zero Address stands for none.
type Address struct {
	_ struct{} `cbor:",toarray"` // it has to fit in a member's metadata
	// Machine is the same for the processes of one user, PID namespace and running kernel.
	Machine uint64
	// File is the number of the pipe among the open files of the process PID.
	PID, File int32
}

// Line is a node's own end of its lifeline. The zero Line is none, and its methods do nothing.
type Line struct {
	Address Address
	// The node keeps a reader, since the system refuses a write to a pipe without one.
	reader, writer *os.File
}

// SayGoodbye tells the witnesses that the node's end will be no death.
func (l Line) SayGoodbye() {
	_, _ = l.writer.Write([]byte{0}) // it fails only if there is no line, or it is closed
}

// Close tells the witnesses that the node has died, unless it has said goodbye.
func (l Line) Close() {
	l.writer.Close()
	l.reader.Close()
}

// Witness is another node's end of a lifeline.
type Witness struct{ pipe *os.File }

// Close ends the watch, and a call of AwaitDeath.
func (w Witness) Close() { w.pipe.Close() }
