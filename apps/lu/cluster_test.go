package lu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// shuffler is a cell.Cluster in one process that takes every liberty the API
// allows: it runs handlers in a seeded random order, and moves cells at random.
// It fails a job that breaks the API's rules or misstates its costs.
type shuffler struct {
	seed uint64
	// orderly goes by priority and moves nothing, as a lone node would.
	orderly bool
	// kernels are those of the nodes. A cell that moves may land on any.
	kernels []kernel.Kernel
	// encodings, if set, is shown each cell that moves.
	encodings func(id vnode.ID, data []byte)

	// What the last job did.
	work    float64
	refined bool
	// maxPanels is the most that were in use at once, and maxRows their most rows of tiles.
	maxPanels, maxRows int
	// maxSweeps is the most right-hand sides or sums that were queued at once.
	maxSweeps int
	// transcripts has a running checksum of the input, and of each cell's output.
	transcripts map[vnode.ID]uint32
}

var errStuck = errors.New("every waiting message is put off")

// channel is the queue of messages from one sender to one cell.
type channel struct {
	from, to vnode.ID
	queue    []letter
}

type letter struct {
	cell.Message
	checksum uint32
}

type shuffledJob struct {
	cell.Job // for the methods that LU does not call
	*shuffler
	began time.Time
	plans []cell.Plan
	sent  chan struct{} // wakes Recv

	mu       sync.Mutex
	rng      *rand.Rand
	cells    []cell.Cell
	channels map[[2]vnode.ID]*channel
	waiting  []*channel
	output   []cell.Message
	panels   map[int]int // messages with L that are queued, by step
	sweeps   int
}

func (s *shuffler) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	j := &shuffledJob{
		shuffler: s, began: time.Now(), sent: make(chan struct{}, 1), rng: rand.New(rand.NewPCG(s.seed, 0)),
		channels: make(map[[2]vnode.ID]*channel), panels: make(map[int]int),
	}
	apps := []cell.App{spec.App}
	if s.kernels != nil {
		apps = nil
		for _, k := range s.kernels {
			apps = append(apps, newApp(k))
		}
	}
	for _, app := range apps {
		plan, err := app.Plan(spec.Params)
		if err != nil {
			return cell.Report{}, err
		}
		j.plans = append(j.plans, plan)
	}
	s.work, s.maxPanels, s.maxRows, s.maxSweeps, s.transcripts = 0, 0, 0, 0, map[vnode.ID]uint32{}
	for id := range vnode.ID(j.plans[0].Rows * j.plans[0].Cols) {
		j.cells = append(j.cells, j.plans[0].New(id))
		s.work += j.plans[0].Cost(id).Work
	}

	err := spec.Drive(ctx, j)
	l, _ := parseParams(spec.Params[:min(len(spec.Params), flaggedParamsBytes)]) // the plans have done that too
	for id, c := range j.cells {
		if left := c.(cell.Coster).Cost().Work; err == nil && (left != 0 && !l.keepsFactors || len(j.waiting) > 0) {
			err = fmt.Errorf("the job ended with %v work in cell %d, and %d queues", left, id, len(j.waiting))
		}
		err = errors.Join(err, c.(io.Closer).Close())
	}
	return cell.Report{}, err
}

func (j *shuffledJob) post(from, to vnode.ID, tag int, data []byte) {
	msg := cell.Message{From: from, To: to, Tag: tag, Data: data}
	// The last message names the kernels, which a recovery need not repeat.
	if from == cell.Driver || to == cell.Driver && tag != kindKernels.tag(0) {
		sum := crc32.Update(j.transcripts[from], crc32.IEEETable, fmt.Append(nil, to, tag, len(data)))
		j.transcripts[from] = crc32.Update(sum, crc32.IEEETable, data)
	}
	if to == cell.Driver {
		j.output = append(j.output, msg)
		return
	}
	key := [2]vnode.ID{from, to}
	if j.channels[key] == nil {
		j.channels[key] = &channel{from: from, to: to}
		j.waiting = append(j.waiting, j.channels[key])
	}
	l := letter{Message: msg}
	if !j.orderly {
		l.checksum = crc32.ChecksumIEEE(data)
	}
	j.channels[key].queue = append(j.channels[key].queue, l)
	j.countPanel(tag, 1)
}

func (j *shuffledJob) countPanel(tag, change int) {
	k, step := splitTag(tag)
	if k == kindY || k == kindProduct {
		j.sweeps += change
		j.maxSweeps = max(j.maxSweeps, j.sweeps)
	}
	if k == kindL21 {
		if j.panels[step] += change; j.panels[step] == 0 {
			delete(j.panels, step)
		}
		j.maxPanels = max(j.maxPanels, len(j.panels))
		rows := 0
		for step := range j.panels {
			rows += j.plans[0].Cols - 1 - step
		}
		j.maxRows = max(j.maxRows, rows)
	}
}

// pick returns the index of a channel whose cell is ready for it, or -1.
func (j *shuffledJob) pick() int {
	best, bestRank := -1, cell.Later
	start := j.rng.IntN(len(j.waiting) + 1)
	for i := range j.waiting {
		i = (start + i) % len(j.waiting)
		ch := j.waiting[i]
		if rank := j.cells[ch.to].(cell.Prioritizer).Priority(ch.queue[0].Message); rank < bestRank {
			if best, bestRank = i, rank; !j.orderly {
				break
			}
		}
	}
	return best
}

// runUntil runs handlers until done holds or no message is left.
func (j *shuffledJob) runUntil(done func() bool) error {
	for !done() && len(j.waiting) > 0 {
		i := j.pick()
		if i < 0 {
			return errStuck
		}
		ch := j.waiting[i]
		next := ch.queue[0]
		ch.queue[0] = letter{}
		if ch.queue = ch.queue[1:]; len(ch.queue) == 0 {
			j.waiting = slices.Delete(j.waiting, i, i+1)
			delete(j.channels, [2]vnode.ID{ch.from, ch.to})
		}
		if err := j.handle(next); err != nil {
			return err
		}
	}
	return nil
}

func (j *shuffledJob) handle(l letter) error {
	j.countPanel(l.Tag, -1)
	c, again := j.cells[l.To], l.Tag == kindClear.tag(rewind)
	j.refined = j.refined || again
	before := c.(cell.Coster).Cost()
	if err := c.Handle(outbox{context.Background(), j, l.To}, l.Message); err != nil {
		return err
	}
	if after := c.(cell.Coster).Cost(); after.Work > before.Work && !again || after.Work < 0 {
		return fmt.Errorf("the work of cell %d went from %v to %v", l.To, before.Work, after.Work)
	}
	if j.orderly {
		return nil
	}
	if crc32.ChecksumIEEE(l.Data) != l.checksum {
		return fmt.Errorf("the message with tag %d from %d to %d was changed", l.Tag, l.From, l.To)
	}
	if j.rng.IntN(4) == 0 {
		return j.move(l.To)
	}
	return nil
}

func (j *shuffledJob) move(id vnode.ID) error {
	old := j.cells[id]
	prefix := j.rng.IntN(8) // an encoding has no alignment
	data, err := old.AppendBinary(make([]byte, prefix))
	if j.encodings != nil {
		j.encodings(id, bytes.Clone(data[prefix:]))
	}
	j.cells[id] = j.plans[j.rng.IntN(len(j.plans))].New(id)
	err = cmp.Or(err, old.(io.Closer).Close(), j.cells[id].UnmarshalBinary(data[prefix:]))
	clear(data)
	return err
}

type outbox struct {
	context.Context
	job  *shuffledJob
	from vnode.ID
}

// Send does not copy, so that a change to a buffer that was given away is found.
func (o outbox) Send(to vnode.ID, tag int, data []byte) { o.job.post(o.from, to, tag, data) }

func (o outbox) Multicast(to vnode.Set, tag int, data []byte) {
	for id := range to.All() {
		o.Send(id, tag, data)
	}
}

func (j *shuffledJob) Send(ctx context.Context, to vnode.ID, tag int, data []byte) error {
	return j.Multicast(ctx, vnode.Of(to), tag, data)
}

func (j *shuffledJob) Multicast(ctx context.Context, to vnode.Set, tag int, data []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	outbox{context.Background(), j, cell.Driver}.Multicast(to, tag, bytes.Clone(data))
	select {
	case j.sent <- struct{}{}:
	default:
	}
	return ctx.Err()
}

func (j *shuffledJob) Recv(ctx context.Context) (cell.Message, error) {
	for {
		msg, ok, err := j.tryRecv()
		if ok || err != nil && !errors.Is(err, errStuck) {
			return msg, err
		}
		select {
		case <-time.After(20 * time.Second): // no more input is coming to end the wait
			return msg, cmp.Or(err, errors.New("there is no output"))
		case <-j.sent:
		case <-ctx.Done():
			return cell.Message{}, ctx.Err()
		}
	}
}

// tryRecv takes output from any of the cells: only one sender's is in order.
func (j *shuffledJob) tryRecv() (msg cell.Message, ok bool, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	enough := 1 + j.rng.IntN(3)
	err = j.runUntil(func() bool { return len(j.output) >= enough })
	// A cell that has reported a bad pivot leaves the others waiting.
	if len(j.output) == 0 || err != nil && !errors.Is(err, errStuck) {
		return msg, false, err
	}
	from := j.output[j.rng.IntN(len(j.output))].From
	i := slices.IndexFunc(j.output, func(msg cell.Message) bool { return msg.From == from })
	msg = j.output[i]
	j.output = slices.Delete(j.output, i, i+1)
	return msg, true, nil
}

func (j *shuffledJob) Quiet(context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.runUntil(func() bool { return false })
}

func (j *shuffledJob) Elapsed() time.Duration { return time.Since(j.began) }
