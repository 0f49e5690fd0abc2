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

// keyFor takes nil for an ID that nobody holds.
func keyFor(holder *correspondent, id uint64, tag int) accountKey {
	if holder == nil {
		return accountKey{tag: tag}
	}
	return accountKey{holder: holder.self, tag: tag, own: id == holder.self}
}

// HasRoom reports whether a message to ids under tag would be admitted now, or
// why it never will be.
func (p *Process) HasRoom(from uint64, ids interval.Set, tag int) (bool, error) {
	if err := p.Err(); err != nil {
		return false, err
	}
	if from != p.self && (!p.claims.owned.Contains(from) || p.claims.parting.Contains(from)) {
		return false, fmt.Errorf("sender ID %d: %w", from, ErrNotHeld)
	}
	if !p.oneHolder(ids) {
		if gone := p.log.Departed(ids); !gone.Empty() {
			return false, fmt.Errorf("address %d: %w", gone[0].Lo, ErrGone)
		}
	}
	for _, sp := range ids {
		for id := sp.Lo; id < sp.Hi; id = p.outbox.held.Hi {
			if p.outbox.exhausted(keyFor(p.holder(id), id, tag), p.limits.Credit) {
				return false, nil
			}
		}
	}
	return p.outbox.bytes < p.limits.Total, nil
}

func (o *outbox) exhausted(key accountKey, credit int64) bool {
	a := o.find(key)
	return a != nil && a.bytes >= credit
}

// find returns nil for an account that nothing is charged to.
func (o *outbox) find(key accountKey) *account {
	if o.recent != nil && o.recent.key == key {
		return o.recent
	}
	return o.accounts[key]
}

func (o *outbox) charge(pc *parcel, key accountKey) {
	if pc.account != nil && pc.account.key == key {
		return
	}
	o.refund(pc)
	a := o.find(key)
	if a == nil {
		a = accounts.get()
		a.key, o.accounts[key] = key, a
	}
	a.bytes += pc.cost()
	pc.account, o.recent = a, a
}

func (o *outbox) refund(pc *parcel) {
	a := pc.account
	if a == nil {
		return
	}
	pc.account = nil
	if a.bytes -= pc.cost(); a.bytes == 0 {
		delete(o.accounts, a.key)
		accounts.put(a)
		o.recent = nil
	}
}
