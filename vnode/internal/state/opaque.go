package state

import (
	"encoding"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// opaque is the encoding of a type whose fields point at globals, or may change
// between releases.
//
// Other types' own marshalers are not used: they may forget a field, and a struct
// has that of whatever it embeds.
type opaque struct {
	encode func(p unsafe.Pointer) []byte
	decode func(p unsafe.Pointer, data []byte) error
}

var opaques = map[reflect.Type]*opaque{
	reflect.TypeFor[time.Time]():    {encodeTime, decodeTime},
	reflect.TypeFor[vnode.Set]():    marshaled[vnode.Set](),
	reflect.TypeFor[netip.Addr]():   marshaled[netip.Addr](),
	reflect.TypeFor[rand.PCG]():     marshaled[rand.PCG](),
	reflect.TypeFor[rand.ChaCha8](): marshaled[rand.ChaCha8](),
}

func marshaled[T any, P interface {
	*T
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}]() *opaque {
	return &opaque{
		func(p unsafe.Pointer) []byte {
			data, _ := P((*T)(p)).MarshalBinary() // it never fails for these types
			return data
		},
		func(p unsafe.Pointer, data []byte) error {
			*(*T)(p) = *new(T) // a ChaCha8 would keep bytes that it had buffered
			return P((*T)(p)).UnmarshalBinary(data)
		},
	}
}

// encodeTime also keeps the location's name, and with it the rules for summer time.
// Time's own marshaler does not.
func encodeTime(p unsafe.Pointer) []byte {
	t := *(*time.Time)(p)
	zone, offset := t.Zone()
	var w wire.Writer
	w.Int(t.Unix())
	w.Uint(uint64(t.Nanosecond()))
	w.Text(t.Location().String())
	w.Text(zone)
	w.Int(int64(offset))
	return w
}

var locations sync.Map // by name

// decodeTime falls back to a fixed zone if this node lacks the location, or has
// other rules for it.
func decodeTime(p unsafe.Pointer, data []byte) error {
	r := wire.NewReader(data)
	t, name, zone, offset := time.Unix(r.Int(), int64(r.Uint())), r.Text(), r.Text(), int(r.Int())
	if known, ok := locations.Load(name); ok {
		t = t.In(known.(*time.Location))
	} else if loc, err := time.LoadLocation(name); err == nil {
		locations.Store(name, loc)
		t = t.In(loc)
	}
	if z, o := t.Zone(); z != zone || o != offset || t.Location().String() != name {
		t = t.In(time.FixedZone(zone, offset))
	}
	*(*time.Time)(p) = t
	return r.Done()
}
