package cellexec

import "github.com/phx-grid/phx/internal/admin/inspect"

// Upcoming describes the task that [Worker.Next] would return. The owner notes
// when each began, as the worker does not read the clock for that.
func (w *Worker) Upcoming(handlers bool) inspect.Task {
	if len(w.chores) > 0 || !w.Ready(handlers) {
		return inspect.Task{}
	}
	l := w.shift.ready[0].best.queue[0]
	return inspect.Task{Handler: true, Cell: uint64(l.to), From: uint64(l.from), Tag: l.tag}
}

// Inspect fills in what the worker knows of view, and adds its bytes to queues. It
// reports whether the node has a part in the job.
func (w *Worker) Inspect(view *inspect.Worker, queues *inspect.Queues, detail bool) bool {
	s := w.shift
	if view.App = w.app; s == nil {
		return w.tasks > 0
	}
	view.Cells, view.Ready = len(s.residents), len(s.ready)
	switch {
	case len(s.ready) == 0 || s.mayStart():
	case s.toCells.bytes+s.toDriver.bytes < highWater:
		view.Paused = inspect.ForCheckpoint
	case s.toDriver.bytes >= s.toCells.bytes:
		view.Paused = inspect.ForDriver
	default:
		view.Paused = inspect.ForOthers
	}
	queues.MailboxBytes += s.mailBytes
	queues.OutboxBytes += s.toCells.bytes + s.toDriver.bytes + s.courier.bytes
	if s.proc != nil {
		queues.OutboxBytes += s.proc.OutboxBytes()
	}
	if detail {
		view.Detail = s.detail()
	}
	return true
}

// detail calls none of the app's code. A cell that is neither held nor ready has put
// off all its letters. One that is may have put off some, which count as unread.
func (s *shift) detail() inspect.Detail {
	var unread, later inspect.Tally
	for _, r := range s.residents {
		for _, ln := range r.lanes {
			due := &unread
			if r.holds == 0 && r.index == unranked {
				due = &later
			}
			for _, l := range ln.queue {
				due.Add(l.summary())
			}
			for _, l := range ln.early {
				unread.Add(l.summary())
			}
		}
	}
	return inspect.Detail{Unread: unread.Mail(), Later: later.Mail()}
}

func (l letter) summary() inspect.Mail {
	return inspect.Mail{Tag: l.tag, Count: 1, Bytes: int64(len(l.data)), From: uint64(l.from), To: uint64(l.to)}
}
