package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// home is an ID beside the array's, which stays with the first process.
const home vnode.ID = size

const (
	tagAdd   = iota // to an element, which answers with tagValue
	tagValue        // an element's value
	tagSplit        // to an element, whose holder answers with tagPiece
	tagPiece        // elements on the move, as pairs of an ID and a value
	tagLeave        // from a process to itself
)

// part is what one process has of the array. One goroutine uses it, so an element
// cannot move between the receipt of a message and its handling.
type part struct {
	space    *vnode.Space
	elements map[vnode.ID]int64
}

func open(node *phoenix.Node) (*part, error) {
	space, err := node.Space("array")
	return &part{space, map[vnode.ID]int64{}}, err
}

// join asks a random element for a piece, so the largest part is the likeliest to be split.
func (p *part) join(ctx context.Context) error {
	if err := p.space.Send(ctx, rand.N[vnode.ID](size), tagSplit, nil); err != nil {
		return err
	}
	msg, err := p.space.Recv(ctx, tagPiece)
	if err != nil {
		return err
	}
	if err := p.take(ctx, msg.Data); err != nil {
		return err
	}
	return p.serve(ctx)
}

func (p *part) serve(ctx context.Context) error {
	requests := vnode.Match{Tags: []int{tagAdd, tagSplit, tagPiece, tagLeave}}
	for {
		msg, err := p.space.RecvMatch(ctx, requests)
		if err != nil {
			return err
		}
		switch msg.Tag {
		case tagAdd:
			p.elements[msg.To]++
			err = p.space.Send(ctx, msg.From, tagValue, cell.Pack(p.elements[msg.To]))
		case tagSplit:
			half, _ := p.space.Held().Split(uint64(len(p.elements) / 2))
			err = p.give(ctx, half, msg.From)
		case tagPiece:
			err = p.take(ctx, msg.Data)
		case tagLeave:
			return p.give(ctx, p.space.Held(), home)
		}
		if err != nil {
			return err
		}
	}
}

// give and take move elements in three steps, which Space.Transfer does in one.
// From the first step to the third nobody holds the IDs, and their messages wait.
func (p *part) give(ctx context.Context, ids vnode.Set, to vnode.ID) error {
	if err := p.space.Release(ctx, ids); err != nil { // 1. release
		return err
	}
	var piece []int64
	for id := range ids.All() {
		piece = append(piece, int64(id), p.elements[id])
		delete(p.elements, id)
	}
	fmt.Printf("gave %d elements\n", ids.Len())
	return p.space.Send(ctx, to, tagPiece, cell.Pack(piece...)) // 2. send
}

func (p *part) take(ctx context.Context, data []byte) error {
	var ids []vnode.ID
	for piece := cell.Unpack[int64](data); len(piece) > 0; piece = piece[2:] {
		id := vnode.ID(piece[0])
		ids, p.elements[id] = append(ids, id), piece[1]
	}
	fmt.Printf("took %d elements\n", len(ids))
	return p.space.Assume(ctx, vnode.Of(ids...)) // 3. assume
}
