package spread

import (
	"bufio"
	"encoding/json"
	"io"
	"io/fs"
	"time"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/stream"
)

// The source and each receiver keep a stream of JSON lines: an invitation and then
// orders one way, and reports the other. Each order or report is the whole state
// and replaces the one before, so none has to queue.
//
// The fields' names and the phases' numbers go over the wire, so they may only be added to.
const (
	serviceCopy  = "spread/copy"  // the source dials that stream
	serviceFetch = "spread/fetch" // a receiver dials it, and first names a Blob
	servicePull  = "spread/pull"  // pullRequests, answered by the bytes
	serviceProbe = "spread/probe" // lengths, each answered by as many bytes
)

type invitation struct {
	Manifest manifest
	// Dest is as the user gave it, and Name is the file's if Dest is a folder.
	// They are bytes because JSON's strings hold only UTF-8.
	Dest, Name []byte
	Mode       fs.FileMode
}

// ticket names a holding on its node.
type ticket uint64

// supplier is where bytes can be pulled.
type supplier struct {
	Node   peer.ID
	Ticket ticket
}

type order struct {
	Parent supplier   `json:",omitzero"`
	Probe  probeOrder `json:",omitzero"`
	// Abort has the receiver fail with this reason, and remove its part.
	Abort string `json:",omitzero"`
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
	syncing                // it has every byte, and waits for its disk
	complete
	failed
)

type report struct {
	Phase  phase
	Ticket ticket `json:",omitzero"`
	// Have is the most bytes that the receiver has held, and Found of them were
	// there already.
	Have, Found int64 `json:",omitzero"`
	// Steps grows for as long as checking gets on.
	Steps int64 `json:",omitzero"`

	// Parent is whom the receiver pulls from, and the next three are about that.
	Parent   supplier `json:",omitzero"`
	Relay    peer.ID  `json:",omitzero"` // the first hop, if no link could be made
	Starved  bool     `json:",omitzero"` // it waits for bytes, and not for its disk
	Mismatch bool     `json:",omitzero"` // a block that came from it alone was wrong

	// Delay is the outcome of the probe whose number is Probed.
	Probed int           `json:",omitzero"`
	Delay  time.Duration `json:",omitzero"`

	Path    string `json:",omitzero"`
	Kept    bool   `json:",omitzero"` // the file was in place without this receiver
	Error   string `json:",omitzero"`
	Refused bool   `json:",omitzero"`
}

// pullRequest asks for the bytes from Offset up to Until. Later ones on the same stream
// only raise Until.
type pullRequest struct {
	Ticket        ticket
	Offset, Until int64
}

// maxLineBytes has room for the largest manifest and two paths.
const maxLineBytes = 256 << 10

// lines is a stream of JSON lines. One goroutine may read while another writes.
type lines struct {
	*stream.Conn
	in *bufio.Scanner
}

func newLines(c *stream.Conn) lines {
	in := bufio.NewScanner(c)
	in.Buffer(nil, maxLineBytes)
	return lines{c, in}
}

type message interface {
	Blob | invitation | order | report | pullRequest
}

func send[M message](w io.Writer, m M) error { return json.NewEncoder(w).Encode(m) }

func next[M message](l lines) (m M, err error) {
	if l.in.Scan() {
		err = json.Unmarshal(l.in.Bytes(), &m)
	} else if err = l.in.Err(); err == nil {
		err = io.EOF
	}
	return m, err
}
