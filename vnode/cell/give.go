package cell

import "github.com/phx-grid/phx/vnode"

// Give is ctx.Send without the copy. From then on nobody may change or free data,
// not even in a later handler. It may still be read, and given again.
//
// Through a Context of the app's own, such as a wrapper, Give calls Send.
func Give(ctx Context, to vnode.ID, tag int, data []byte) {
	if g, ok := ctx.(giver); ok {
		g.Give(to, tag, data)
	} else {
		ctx.Send(to, tag, data)
	}
}

// GiveAll is ctx.Multicast without the copy, under the rules of [Give].
func GiveAll(ctx Context, to vnode.Set, tag int, data []byte) {
	if g, ok := ctx.(giver); ok {
		g.GiveAll(to, tag, data)
	} else {
		ctx.Multicast(to, tag, data)
	}
}

// giver is not part of Context, so that a wrapper's Send sees every message.
type giver interface {
	Give(to vnode.ID, tag int, data []byte)
	GiveAll(to vnode.Set, tag int, data []byte)
}
