package lu

// This file has what a keeper does; see group.go. Group g's keeper lies in column g.

import (
	"bytes"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// keeping is a keeper's state, apart from its square. Only one solve is under way at a time.
type keeping struct {
	// tiles counts those of the square that have come.
	tiles int
	// pass is the one that is under way, or else the last.
	pass pass
	// added counts the groups whose terms are in unknowns.
	added int
	// unknowns has the group's rows of the right-hand sides, on their way to those of x.
	unknowns []byte
	// inbox holds terms until their turn: by the group whose unknowns they come from, and then
	// by sender. Under the keeper's own group, it holds the right-hand sides, by class.
	inbox map[int]map[vnode.ID][]byte
}

func (l layout) isKeeper(class, col int) bool {
	return l.group > 0 && col < l.groups() && class == l.diagonal(col)
}

// factorBytes returns the size of the tiles that a cell needs for solves.
func (l layout) factorBytes(class, col int) int {
	rows := l.rowsAbove(class, col+1)
	if l.keepsFactors {
		rows = l.rows(class)
	}
	return l.numberBytes() * rows * l.width(col)
}

// squareBytes returns the size of a keeper's square, in the columns from lo up to hi.
func (l layout) squareBytes(lo, hi int) (size int) {
	for col := lo; col < hi; col++ {
		size += l.numberBytes() * l.rowsIn(l.squareRows(col)) * l.width(col)
	}
	return size
}

// solvingBytes returns the memory that a cell of the matrix uses once it has joined its group.
func (l layout) solvingBytes(class, col int) int {
	if l.isKeeper(class, col) {
		return l.factorBytes(class, col) + l.squareBytes(l.blocksOf(col))
	}
	return l.factorBytes(class, col)
}

// squareTile returns a tile of the square, which lies behind the keeper's own tiles, column after column.
func (s *tileCell[T]) squareTile(blockRow, col int) kernel.Of[T] {
	lo, _ := s.blocksOf(s.col)
	column := view[T](s.memory.Bytes()[s.factorBytes(s.class, s.col)+s.squareBytes(lo, col):])
	return kernel.Dense(column[s.rowsIn(lo, blockRow)*s.width(col):][:s.width(blockRow)*s.width(col)], s.width(col))
}

// hasSquare reports whether all tiles of the square have come.
func (s *tileCell[T]) hasSquare() bool {
	tiles := 0
	for _, col := range ascending(s.blocksOf(s.col)) {
		lo, hi := s.squareRows(col)
		tiles += hi - lo
	}
	return s.keeping.tiles == tiles
}

// takeSquare copies in the tiles that one cell has of the square.
func (s *tileCell[T]) takeSquare(ctx cell.Context, sender vnode.ID, tiles []T) {
	class, col := s.place(sender)
	for _, blockRow := range ascending(s.squareRows(col)) {
		if s.diagonal(blockRow) == class {
			tiles = tiles[copy(s.squareTile(blockRow, col).Data, tiles):]
			s.keeping.tiles++
		}
	}
	s.advance(ctx)
}

func (k *keeping) put(group int, key vnode.ID, data []byte) {
	if k.inbox == nil {
		k.inbox = map[int]map[vnode.ID][]byte{}
	}
	if k.inbox[group] == nil {
		k.inbox[group] = map[vnode.ID][]byte{}
	}
	k.inbox[group][key] = data
}

// take removes a group's messages from the inbox, if all count of them are there.
func (k *keeping) take(group, count int) (messages map[vnode.ID][]byte, ok bool) {
	if messages = k.inbox[group]; len(messages) < count {
		return nil, false
	}
	if delete(k.inbox, group); len(k.inbox) == 0 {
		k.inbox = nil
	}
	return messages, true
}

// advance goes as far with the solve as the messages so far allow.
func (s *tileCell[T]) advance(ctx cell.Context) {
	k := &s.keeping
	for s.hasSquare() && s.joinSides() && s.addTerms() {
		s.solveSquare()
		s.sendUnknowns(ctx)
		if k.added = 0; !k.pass.forward() {
			cell.Give(ctx, cell.Driver, kindX.tag(s.steps), k.unknowns)
			k.unknowns = nil
			return
		}
		k.pass++ // the backward pass begins with the results of the forward one
	}
}

// unknowns returns the keeper's unknowns in a range of block rows.
func (s *tileCell[T]) unknowns(from, to int) kernel.Of[T] {
	lo, hi := s.blocksOf(s.col)
	all := view[T](s.keeping.unknowns)
	return kernel.Dense(all, len(all)/s.rowsIn(lo, hi)).RowRange(s.rowsIn(lo, from), s.rowsIn(lo, to))
}

// joinSides puts the classes' rows of the right-hand sides into unknowns once all have come,
// and reports whether they are there.
func (s *tileCell[T]) joinSides() bool {
	if len(s.keeping.unknowns) > 0 {
		return true
	}
	lo, hi := s.blocksOf(s.col)
	shares, ok := s.keeping.take(s.col, len(s.classesIn(lo, hi)))
	if !ok {
		return false
	}
	size := 0
	for _, share := range shares {
		size += len(share)
	}
	s.keeping.unknowns = make([]byte, size)
	for block := lo; block < hi; block++ {
		class := vnode.ID(s.diagonal(block))
		shares[class] = shares[class][copy(bytesOf(s.unknowns(block, block+1).Data), shares[class]):]
	}
	return true
}

// addTerms adds the terms of the earlier groups to unknowns, and reports whether it has had them
// all. It goes tile by tile in the order of the pass, so the order of arrival changes no bit.
func (s *tileCell[T]) addTerms() bool {
	k := &s.keeping
	lo, hi := s.blocksOf(s.col)
	for sources := k.pass.order(0, s.groups()); sources[k.added] != s.col; k.added++ {
		from, to := s.blocksOf(sources[k.added])
		senders := len(s.classesIn(lo, hi)) * (to - from)
		if k.pass.transposed() {
			senders = len(s.classesIn(from, to)) * (hi - lo)
		}
		terms, ok := k.take(sources[k.added], senders)
		if !ok {
			return false
		}
		for _, source := range k.pass.order(from, to) {
			for block := lo; block < hi; block++ {
				sender := s.id(s.diagonal(block), source)
				if k.pass.transposed() {
					sender = s.id(s.diagonal(source), block)
				}
				sums := kernel.Doubles(s.unknowns(block, block+1).Data)
				floats.Add(sums, view[float64](terms[sender])[:len(sums)])
				terms[sender] = terms[sender][8*len(sums):]
			}
		}
	}
	return true
}

// solveSquare replaces unknowns by the solution with the pass's triangle of the square.
func (s *tileCell[T]) solveSquare() {
	p := s.keeping.pass
	blocks := p.order(s.blocksOf(s.col))
	for i, block := range blocks {
		x := s.unknowns(block, block+1)
		s.solveTile(p, s.squareTile(block, block), x)
		for _, later := range blocks[i+1:] {
			if y := s.unknowns(later, later+1); p.transposed() {
				terms := s.negativeProduct(x.Transposed(), s.squareTile(block, later)).Transposed()
				floats.Add(kernel.Doubles(y.Data), kernel.Doubles(terms.Data))
			} else {
				s.arithmetic().Update(y, s.squareTile(later, block), x)
			}
		}
	}
}

// solveTile solves with a triangle of a tile on the diagonal.
func (s *tileCell[T]) solveTile(p pass, tile, x kernel.Of[T]) {
	if p.transposed() {
		// With the equations and the unknowns in reverse order, the transpose of an
		// upper triangle is an upper one again, and that of a lower one a lower one.
		tile = tile.Transposed()
		slices.Reverse(tile.Data)
		slices.Reverse(x.Data)
		defer slices.Reverse(x.Data)
	}
	if p == passL || p == passLTransposed {
		s.arithmetic().SolveLower(tile, x)
	} else {
		kernel.SolveUpper(tile, x)
	}
}

// sendUnknowns gives the cells with terms for later groups the unknowns that those need.
func (s *tileCell[T]) sendUnknowns(ctx cell.Context) {
	p := s.keeping.pass
	lo, hi := s.blocksOf(s.col)
	from, to := p.after(lo, hi, s.steps)
	switch tag := kindUnknowns.tag(p.step(s.col)); {
	case from == to:
	case p.transposed():
		for _, class := range s.classesIn(lo, hi) {
			cell.GiveAll(ctx, s.span(class, from, to), tag, shareOf(s.layout, s.unknowns(lo, hi), class, lo, hi))
		}
	default:
		for _, col := range p.order(lo, hi) {
			cell.GiveAll(ctx, s.column(col, s.classesIn(from, to)), tag, bytes.Clone(bytesOf(s.unknowns(col, col+1).Data)))
		}
	}
}
