package cellexec

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
)

// upload is one worker's part in writing a checkpoint to disk in the background.
//
// Copies in memory do not survive the loss of many workers at once. So once a checkpoint
// is complete there, its holders send the shards to the driver. That is no [operation]:
// cells move and later checkpoints are taken meanwhile. When the write has ended, the
// next one takes whichever checkpoint is then the latest.
type upload struct {
	from    *job.Member
	session *job.Session
	dropped int // the session's count of dropped shards at the start
	missing int // shards
}

// beginUpload begins to write the latest checkpoint in the background, if it is not on disk.
func (d *Driver) beginUpload() bool {
	s := d.latest
	if s == d.base || s.overBudget || d.write != nil || !d.diskWorks() || !checkpoint.Complete(d.members, s.shards) {
		return false
	}
	dw, cmds, bytes := &diskWrite{of: s, order: d.lastOrder + 1, missingShards: len(s.shards)}, orders{}, int64(0)
	for i, shard := range s.shards {
		from := checkpoint.Source(d.members, shard, i)
		cmds.of(from, orderUpload).addTransfer(d.gen.space.Self(), shard)
		bytes += checkpoint.SizeAt(from, shard)
	}
	if s.overBudget = !d.withinBudget(bytes); s.overBudget {
		return false
	}
	for _, m := range d.members.Where(func(m *job.Member) bool { return cmds[m] != nil }) {
		dw.uploads = append(dw.uploads, &upload{m, m.Session, m.Dropped, len(cmds[m].Transfers)})
	}
	if d.beginDiskWrite(dw, d.cfg.Store); d.write != nil {
		d.lastOrder++
		for _, u := range dw.uploads {
			cmds[u.from].No = dw.order
			d.sendOrder(u.from, *cmds[u.from])
		}
	}
	return true
}

// withinBudget reports whether a write that the job could do without may take so many bytes.
func (d *Driver) withinBudget(bytes int64) bool {
	if d.cfg.DiskBudget == nil {
		return true
	}
	budget := d.cfg.DiskBudget()
	if bytes > budget && !d.warnedOfBudget {
		d.warnedOfBudget = true
		d.cfg.Logger.Warn("checkpoints stay in the workers' memory, so the loss of several workers at once may cost all work: "+
			"name a folder with more room with TMPDIR or --checkpoint-dir", "size", size(bytes), "disk_budget", size(budget))
	}
	return bytes <= budget
}

func (dw *diskWrite) noteUploaded(address uint64) {
	for _, u := range dw.uploads {
		if u.session.Address == address {
			u.missing--
		}
	}
}

// underWay reports whether the worker has shards left to send, and still takes orders.
func (u *upload) underWay() bool {
	return u.missing > 0 && u.from.Session == u.session && u.from.Active()
}

// lostUpload reports whether a shard that is missing may never come.
func (dw *diskWrite) lostUpload() bool {
	return slices.ContainsFunc(dw.uploads, func(u *upload) bool {
		return u.missing > 0 && (!u.underWay() || u.session.Dropped != u.dropped)
	})
}

func (d *Driver) stopUploads(dw *diskWrite) {
	for _, u := range dw.uploads {
		if u.underWay() {
			d.sendOrder(u.from, order{Kind: orderUpload})
		}
	}
}

// awaitsUpload reports whether a leaver should stay a little, to finish its upload.
func (d *Driver) awaitsUpload(m *job.Member) bool {
	return d.write != nil && slices.ContainsFunc(d.write.uploads, func(u *upload) bool { return u.from == m && u.underWay() }) && !d.waitedEnough(m)
}

// completeUpload follows the commit of a write in the background.
func (d *Driver) completeUpload(dw *diskWrite) {
	cores := 0
	for _, m := range d.members.Where((*job.Member).HasCells) {
		cores += m.Workers
	}
	d.schedule.Uploaded(dw.busy, cores)
	d.cfg.Logger.Info("wrote a checkpoint to disk", "behind_by", (d.Elapsed() - dw.of.elapsed).Round(time.Millisecond))
	before := d.latest
	dw.of.file, d.write = dw.file, nil
	if d.adoptFile(dw.of); d.latest != before && !d.gen.running() {
		d.rewind()
	}
}
