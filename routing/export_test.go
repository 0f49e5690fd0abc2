package routing

const LinkCreditBytes = linkCreditBytes

// RemoveRelayPool leaves the node with only its links' credit.
func (o *Overlay) RemoveRelayPool() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.poolFree -= relayPoolBytes
}

// Links returns the number of the node's links, and how many are in the backbone.
func (o *Overlay) Links() (all, backbone int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.neighbours {
		if o.backbone.Has(id) {
			backbone++
		}
	}
	return len(o.neighbours), backbone
}

// RelayedBytes returns how much waits in the node for a next hop.
func (o *Overlay) RelayedBytes() (bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.neighbours {
		for _, q := range n.relayed {
			bytes += q.bytes
		}
	}
	return bytes
}

// Debts returns how much the node's neighbours have yet to refund.
func (o *Overlay) Debts() (bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.neighbours {
		bytes += n.debts.total
	}
	return bytes
}
