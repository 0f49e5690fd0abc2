package sim

// stalling lists the rules without which a message never arrives, and the later
// ones rightly wait for it. Only the demand for progress can show that.
var stalling = []string{"flow/the unacknowledged is sent again", "cells/messages follow a cell that moves", "cells/queued messages move with their cell"}

var mutations = []mutation{
	{
		"ledger/an ID is granted only if it is free", "space/ownership/table.go",
		"len(t.Holdings(req.IDs)) == 0", "true",
	},
	{
		"rule 1/a frame waits for the receiver's log", "space/delivery/receive.go",
		"if f.stamp > p.log.Index() {", "if false {",
	},
	{
		"rule 1/only the holder keeps a message", "space/delivery/inbox.go",
		"m.ids = p.log.HeldSince(m.ids, p.self, stamp); !m.ids.Empty()", "true",
	},
	{
		"rule 1/only under the sender's claim", "space/delivery/inbox.go",
		"HeldSince(m.ids, p.self, stamp)", "HeldSince(m.ids, p.self, p.log.Index())",
	},
	{
		"rule 2/a former holder drops its copies", "space/delivery/claims.go",
		"p.dropMail(ids)", "",
	},
	{
		"rule 2/parting IDs get no mail", "space/delivery/inbox.go",
		"l.ids.Subtract(p.claims.parting)", "l.ids",
	},
	{
		"rule 3/new messages are held back", "space/delivery/fence.go",
		"p.outbox.fenced = p.outbox.fenced.Union(former.IDs)", "",
	},
	{
		"rule 3/the answer comes behind all receipts", "space/delivery/fence.go",
		"p.sendReceipts(c)", "",
	},
	{
		"rule 3/the unread go to the new holder", "space/delivery/fence.go",
		"o.detach(pc, pc.ids)\n\t\tcase", "p.free(pc)\n\t\tcase",
	},
	{
		"rule 4/a leaver bequeaths its messages", "space/delivery/exit.go",
		"if p.outbox.parcels.first != nil {", "if false {",
	},
	{
		"rule 4/an heir keeps the unread as its own", "space/delivery/exit.go",
		"l.no, l.sender = pc.no, me", "p.free(pc)",
	},
	{
		"rule 4/an heir keeps those for unheld IDs", "space/delivery/exit.go",
		"c.acknowledgeAll(m)\n\t\tp.keep(m)", "c.acknowledgeAll(m)",
	},
	{
		"rule 4/a leaver's receipts go before it does", "space/delivery/exit.go",
		"if p.sendReceipts(c); c.receipted {", "if false {",
	},
	{
		"crash/what the dead may have read is not sent again", "space/delivery/fence.go",
		"if failed {\n\t\t\tp.giveUp(", "if false {\n\t\t\tp.giveUp(",
	},
	{
		"crash/the sender is told", "space/delivery/outbox.go",
		"if l.messages > 0 {", "if false {",
	},
	{
		"crash/the survivors are told the IDs", "space/ownership/table.go",
		"held.Union(m.abandoned)", "m.abandoned",
	},
	{
		"credit/for each holder and tag", "space/delivery/credit.go",
		"a != nil && a.bytes >= credit", "a != nil && false",
	},
	{
		"credit/in total", "space/delivery/credit.go",
		"return p.outbox.bytes < p.limits.Total, nil", "return true, nil",
	},
	{
		"track/it ends with any change", "space/delivery/process.go",
		"p.outbox.track.holder = nil", "",
	},
	{
		"track/it takes credit", "space/delivery/plain.go",
		"if o.exhausted(key, p.limits.Credit) || o.bytes >= p.limits.Total {", "if false {",
	},
	{
		"flow/repeats are dropped", "../routing/flow/flow.go",
		"fresh := data[min(f.received-c.Offset, uint64(len(data))):]", "fresh := data",
	},
	{
		"flow/a chunk beyond a gap is refused", "../routing/flow/flow.go",
		"if c.Offset > f.received {", "if f.received = max(f.received, c.Offset); false {",
	},
	{
		"flow/the unacknowledged is sent again", "../routing/flow/flow.go",
		"f.queue.rewind()", "",
	},
	{
		"cells/each pair's messages are put in order", "job/lane.go",
		"if l.seq != due {", "if false {",
	},
	{
		"cells/messages follow a cell that moves", "job/move.go",
		"range bundle(late) {", "range bundle(late[:0]) {",
	},
	{
		"cells/queued messages move with their cell", "job/loan.go",
		"s.route(envelope{loan.parcel, []target{l.target}})", "",
	},
	{
		"cells/quiet takes two waves", "job/quiet.go",
		"case g.last == nil || *g.last != sum:", "case false:",
	},
	{
		"cut/a cell is saved before it sees the new colour", "job/cut.go",
		"if p.colour > r.colour {", "if false {",
	},
	{
		"cut/queued messages are saved", "job/cut.go",
		"mail := bundle(c.crossers)", "mail := bundle(nil)",
	},
	{
		"cut/messages under way are awaited", "job/checkpoint.go",
		"return open == 0", "return true",
	},
	{
		"cut/output under way is counted", "job/output.go",
		"c.heard[p.from] = m", "",
	},
	{
		"replay/repeated output is dropped", "job/output.go",
		"case m.count < seen.count:", "case false:",
	},
	{
		"replay/input waits for the output that it followed", "job/input.go",
		"if g.heard[from].count < m.count {", "if g.heard[from].count < m.count && false {",
	},
	{
		"replay/input waits for the quiet that it followed", "job/input.go",
		"g.awaitsQuiet, g.afterWait = true, next", "g.fed.at = next",
	},
}
