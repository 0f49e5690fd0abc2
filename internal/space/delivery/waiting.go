package delivery

import "fmt"

// Waiting says what keeps the process from leaving, in words that follow
// "waiting for". It is empty if nothing does, or if no leave has begun.
func (p *Process) Waiting() string {
	switch p.exit.phase {
	case announced:
		return p.burden()
	case closing, abandoning, signedOff:
		return p.leader()
	case bequeathing:
		unread := count(p.outbox.messages()+uint64(len(p.handoff.states)), "unread message")
		if p.exit.stranded {
			return "a node that stays to keep " + unread
		}
		return "other processes to take over " + unread
	case sealed:
		return "other processes to confirm what this one has read"
	default:
		return ""
	}
}

func (p *Process) burden() string {
	switch held := p.Held(); {
	case !p.log.Member(p.self).Leaving:
		return p.leader()
	case !held.Empty():
		return "the app to hand over " + count(held.Len(), "ID")
	case !p.HoldsNothing():
		return "transfers and releases to end"
	}
	return ""
}

func (p *Process) leader() string {
	return "the space's oldest process, on " + p.log.Members()[0].Name + ", to record the leave"
}

func (o *outbox) messages() (n uint64) {
	for pc := range o.parcels.all {
		n += pc.ids.Len()
	}
	return n
}

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
