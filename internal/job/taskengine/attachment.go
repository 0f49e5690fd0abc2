package taskengine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// chunkBytes is how much of an attachment is in one message, or one record of a journal.
const chunkBytes = 256 << 10

var attachmentService = rpc.Service[attachmentRequest, rpc.None, chunk]{Name: "tasks/attachment"}

// attachmentRequest asks a driver for a task's attachment, or a worker for its result's.
type attachmentRequest struct {
	Job    string
	Seq    int64
	Result bool
}

// chunk is a piece of an attachment. One without Data ends it.
type chunk struct {
	Data  []byte
	Error string
}

// AttachError is the error of [Spec.Attach], as the task's node gets it.
type AttachError string

func (e AttachError) Error() string { return string(e) }

// serveAttachment hangs up if the node no longer has the task.
func (e *Engine) serveAttachment(ctx context.Context, req attachmentRequest, caller rpc.Member[chunk, rpc.None]) {
	write := e.findAttachment(req)
	if write == nil {
		return
	}
	w := bufio.NewWriterSize(files.IOFunc(func(p []byte) (int, error) {
		for data := range slices.Chunk(p, chunkBytes) {
			caller.Send(chunk{Data: data})
		}
		return len(p), ctx.Err()
	}), chunkBytes)
	var last chunk
	if err := errors.Join(write(w), w.Flush()); err != nil {
		last.Error = err.Error()
	}
	caller.Send(last)
}

func (e *Engine) findAttachment(req attachmentRequest) (write func(io.Writer) error) {
	e.mu.Lock()
	d, w := e.drivers[req.Job], e.workers[req.Job]
	e.mu.Unlock()
	switch {
	case req.Result && w != nil:
		w.do(func() {
			if r, ok := w.state.Unsaved(req.Seq); ok {
				contents := r.Attachment.Reader()
				write = func(to io.Writer) error {
					_, err := io.Copy(to, contents)
					return err
				}
			}
		})
	case !req.Result && d != nil && d.spec.Attach != nil:
		d.do(func() {
			if input, ok := d.state.Input(req.Seq); ok {
				write = func(to io.Writer) error { return d.spec.Attach(input, to) }
			}
		})
	}
	return write
}

// fetch returns [ErrGiveBack] if the other node has gone, or no longer has the task.
func (e *Engine) fetch(ctx context.Context, from peer.ID, req attachmentRequest, to io.Writer) error {
	stream, err := attachmentService.Open(ctx, e.rpc, from, req)
	if err != nil {
		return ErrGiveBack
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	for {
		switch c, err := stream.Receive(); {
		case err != nil:
			return ErrGiveBack
		case c.Error != "":
			return AttachError(c.Error)
		case len(c.Data) == 0:
			return nil
		default:
			if _, err := to.Write(c.Data); err != nil {
				return err
			}
		}
	}
}

// fetchResult gives the driver a result once it has its attachment. Until then the task counts as running.
func (d *driver) fetchResult(from peer.ID, report taskexec.Report, r taskexec.Result) {
	file := &tempfile.Spool{}
	err := d.engine.fetch(d.ctx, from, attachmentRequest{d.spec.ID, r.Seq, true}, file)
	_, unreadable := errors.AsType[AttachError](err)
	switch {
	case err == nil && file.Size() == r.Attachment.Size:
		r.Attachment = taskexec.Attach(file)
		report.Results = []taskexec.Result{r}
	case err == nil || unreadable || errors.Is(err, ErrGiveBack): // the worker has ended, or else it is invited again
		file.Close()
		report.Quit = true
	default:
		file.Close()
		d.fail(fmt.Errorf("cannot keep the output of task %d: %w", r.Seq+1, err))
		return
	}
	d.do(func() { d.state.Receive(from, report) })
}
