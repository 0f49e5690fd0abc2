package job

import (
	"encoding/json"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// A frame's head has the job's ID, its kind, the ports of the receiver and the
// sender, and then a frame of package custody or a type of protocol.go in JSON.
//
// Each invitation gives its worker a port that the job has not used before. So
// the frames of an older generation, or of an evicted worker, find no receiver.
type frame struct {
	job        []byte
	kind       kind
	to         uint64
	from       ownership.Endpoint
	rest, body []byte
}

const driverPort = 0

type kind byte

const (
	kindSpace kind = iota + 1 // a frame of the generation's space

	// From the driver:
	kindInvite  // an invitation; the body is the job's parameters
	kindWelcome // the body admits the worker to the space
	kindOrder
	kindEnd

	// To the driver:
	kindReport
	kindDecline // an excuse for not taking part
	kindFailure // an excuse that ends the job
	kindQuit    // the worker has dropped its part in the generation
)

func readFrame(from peer.ID, head, body []byte) (frame, error) {
	r := wire.NewReader(head)
	f := frame{job: r.Bytes(), kind: kind(r.Byte()), to: r.Uint(), from: ownership.Endpoint{Node: from, Port: r.Uint()}, body: body}
	f.rest = r.Rest()
	return f, r.Err()
}

// Addressee tells which machine a frame is for. A node that has no worker for a
// job makes one for an invitation, and drops other frames.
func Addressee(head []byte) (job string, forDriver, invitation bool, err error) {
	f, err := readFrame(peer.ID{}, head, nil)
	return string(f.job), f.to == driverPort, f.kind == kindInvite, err
}

// End returns the frame that ends a job on a worker. It also answers one that was
// cut off at the time, and still talks to the driver.
func End(job string) []byte { return appendHead(nil, job, kindEnd, driverPort+1, driverPort) }

func appendHead(w wire.Writer, job string, k kind, to, from uint64) wire.Writer {
	w.Text(job)
	w.Byte(byte(k))
	w.Uint(to)
	w.Uint(from)
	return w
}

// line writes one machine's frames.
type line struct {
	host    Host
	job     string
	scratch wire.Writer
}

func (l *line) send(from uint64, to ownership.Endpoint, k kind, rest, body []byte) {
	l.scratch = append(appendHead(l.scratch[:0], l.job, k, to.Port, from), rest...)
	l.host.Send(to.Node, l.scratch, body)
}

func (l *line) sender(port uint64) delivery.Sender {
	return func(to ownership.Endpoint, head, body []byte) { l.send(port, to, kindSpace, head, body) }
}

func encode[T invitation | order | report | excuse](v T) []byte {
	data, _ := json.Marshal(v) // only NaN or infinity could fail, and work is kept sane
	return data
}
