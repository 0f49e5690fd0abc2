package distribution

import (
	"io/fs"
	"time"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// The source and each receiver keep a stream: orders go one way, and reports the
// other. Each is the whole state, and replaces the one before.
var (
	serviceCopy  = rpc.Service[invitation, order, report]{Name: "files/copy"}    // the source opens that stream
	serviceFetch = rpc.Service[Blob, report, order]{Name: "files/fetch"}         // a receiver opens it
	servicePull  = rpc.Service[pullRequest, int64, rpc.None]{Name: "files/pull"} // offsets, answered by the plain bytes up to them
	serviceProbe = rpc.Service[rpc.None, uint32, []byte]{Name: "files/probe"}    // lengths, each answered by as many bytes
)

// methodLocate comes before the copy of a folder.
var methodLocate = rpc.Method[locateRequest, landing]{Name: "files/locate"}

// locateRequest asks where a folder of that name would go, for a dest as the user gave it.
type locateRequest struct{ Dest, Name string }

// serviceCollect has a member send a file or a folder, as an archive.
var serviceCollect = rpc.Service[Wanted, rpc.None, archivePiece]{Name: "files/collect"}

// archivePiece has the next bytes, or why there are no more.
type archivePiece struct {
	Data  []byte
	Error string
}

// invitation describes the file to a receiver.
type invitation struct {
	Manifest manifest
	// Dest is as the user gave it, and Name is the file's if Dest is a folder.
	Dest, Name string
	Mode       fs.FileMode
	// Folder is set if the file is the archive of one.
	Folder *folderInvitation
}

type folderInvitation struct {
	Landing landing
	CopyID  [8]byte // random
}

// fileID identifies a shared file on its node.
type fileID uint64

// supplier is where bytes can be pulled.
type supplier struct {
	Node   peer.ID
	FileID fileID
}

// order goes from the source to a receiver.
type order struct {
	// Manifest is all that the first order of a fetch has.
	Manifest *manifest
	Parent   supplier
	Probe    probeOrder
	// Abort has the receiver fail with this reason, and remove its part.
	Abort string
	// End says that nobody needs the file from this receiver any more.
	End bool
}

type probeOrder struct {
	Number int // from 1
	From   peer.ID
}

// phase is how far a receiver has come.
type phase uint8

const (
	checking  phase = iota // it reads what is there already
	waiting                // another process is writing the same file
	receiving              // it pulls from its parent, or wants one
	syncing                // it has every byte, and waits for its disk or unpacks
	complete
	failed
)

// report goes from a receiver to the source.
type report struct {
	Phase  phase
	FileID fileID
	// Have is the most bytes that the receiver has held, and Found of them were
	// there already.
	Have, Found int64
	// Steps grows for as long as checking makes progress.
	Steps int64

	// Parent is whom the receiver pulls from, and the next three are about that.
	Parent   supplier
	Relay    peer.ID // the first hop, if no link could be made
	Starved  bool    // it waits for bytes, and not for its disk
	Mismatch bool    // a block that came from it alone was wrong

	// Delay is the outcome of the probe whose number is Probed.
	Probed int
	Delay  time.Duration

	Path  string
	Kept  bool // the file was in place without this receiver
	Error string
}

// pullRequest says where in which file to begin.
type pullRequest struct {
	FileID fileID
	Offset int64
}
