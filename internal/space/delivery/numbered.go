package delivery

const pageSize = 64

// numbered finds parcels by their numbers. Those mostly come and go in order, so
// neighbours share a page, and the last page is at hand without a look-up. Unlike
// a ring, it is not stretched by one old parcel that stays.
type numbered struct {
	pages  map[uint64]*page
	recent *page // the only one that may be empty
	count  int
}

type page struct {
	index   uint64
	used    int
	parcels [pageSize]*parcel
}

// turnTo returns the page for a number, which may be a blank one.
func (n *numbered) turnTo(no uint64) *page {
	left, index := n.recent, no/pageSize
	if left != nil && left.index == index {
		return left
	}
	if left != nil && left.used == 0 {
		delete(n.pages, left.index)
		pages.put(left)
	}
	if n.recent = n.pages[index]; n.recent == nil {
		n.recent = pages.get()
		n.recent.index, n.pages[index] = index, n.recent
	}
	return n.recent
}

func (n *numbered) get(no uint64) *parcel { return n.turnTo(no).parcels[no%pageSize] }

func (n *numbered) add(pc *parcel) {
	pg := n.turnTo(pc.no)
	pg.parcels[pc.no%pageSize] = pc
	pg.used++
	n.count++
}

func (n *numbered) remove(pc *parcel) {
	pg := n.turnTo(pc.no)
	pg.parcels[pc.no%pageSize] = nil
	pg.used--
	n.count--
}

// list returns the parcels in no order.
func (n *numbered) list() []*parcel {
	all := make([]*parcel, 0, n.count)
	for _, pg := range n.pages {
		for _, pc := range &pg.parcels {
			if pc != nil {
				all = append(all, pc)
			}
		}
	}
	return all
}
