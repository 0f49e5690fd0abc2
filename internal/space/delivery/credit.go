package delivery

import (
	"fmt"

	"github.com/phx-grid/phx/internal/space/interval"
)

// account is the unread bytes that count against one [Limits.Credit].
type account struct {
	key   accountKey
	bytes int64
}

type accountKey struct {
	holder uint64 // 0 for IDs that nobody holds
	tag    int
	own    bool // for the holder's own address
}

// keyFor returns the account of a message to id. holder is nil if nobody holds that.
func keyFor(holder *peer, id uint64, tag int) accountKey {
	if holder == nil {
		return accountKey{tag: tag}
	}
	return accountKey{holder: holder.self, tag: tag, own: id == holder.self}
}

// HasRoom reports whether a message to ids under tag would be admitted now, or
// why it never will be.
func (p *Process) HasRoom(from uint64, ids interval.Set, tag int) (bool, error) {
	if err := p.checkSender(from); err != nil {
		return false, err
	}
	if gone := p.log.Departed(ids); !gone.Empty() {
		return false, fmt.Errorf("address %d: %w", gone[0].Lo, ErrGone)
	}
	for _, sp := range ids {
		for id := sp.Lo; id < sp.Hi; id = p.outbox.held.Hi {
			if a := p.outbox.accounts[keyFor(p.holder(id), id, tag)]; a != nil && a.bytes >= p.limits.Credit {
				return false, nil
			}
		}
	}
	return p.outbox.bytes < p.limits.Total, nil
}

// HasUnread reports whether a message that this process has sent under tag still awaits its receipt.
func (p *Process) HasUnread(tag int) bool {
	for key := range p.outbox.accounts {
		if key.tag == tag {
			return true
		}
	}
	return false
}

func (p *Process) checkSender(from uint64) error {
	if from != p.self && p.exit.phase < closing && !p.holds(from) {
		return fmt.Errorf("sender ID %d: %w", from, ErrNotHeld)
	}
	return p.Err()
}

// maxClosed is how many accounts are kept to be used again.
const maxClosed = 1024

// openAccount returns a new account, which the caller must charge.
func (o *outbox) openAccount(key accountKey) (a *account) {
	if last := len(o.closed) - 1; last >= 0 {
		a, o.closed = o.closed[last], o.closed[:last]
	} else {
		a = new(account)
	}
	a.key, o.accounts[key] = key, a
	return a
}

// charge moves a message's cost to the account with the given key.
func (o *outbox) charge(out *outgoing, key accountKey) {
	if out.account != nil && out.account.key == key {
		return
	}
	o.refund(out.account, out.cost())
	if out.account = o.accounts[key]; out.account == nil {
		out.account = o.openAccount(key)
	}
	out.account.bytes += out.cost()
}

// refund takes bytes off an account, and closes it once it is empty. a is nil for a message that was never charged.
func (o *outbox) refund(a *account, bytes int64) {
	if a == nil {
		return
	}
	if a.bytes -= bytes; a.bytes == 0 {
		if delete(o.accounts, a.key); len(o.closed) < maxClosed {
			o.closed = append(o.closed, a)
		}
	}
}
