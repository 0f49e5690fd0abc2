package state

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	randv1 "math/rand"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"
	"unique"
	"unsafe"

	"github.com/phx-grid/phx/vnode"
)

func encode[T any](v *T) ([]byte, error) {
	c, err := For(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return c.Append(nil, unsafe.Pointer(v))
}

func decode[T any](data []byte, into *T) error {
	c, err := For(reflect.TypeFor[T]())
	if err != nil {
		return err
	}
	return c.Decode(data, unsafe.Pointer(into))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// moved returns a decoded copy, which must encode to the same bytes.
func moved[T any](t *testing.T, v *T) *T {
	t.Helper()
	data, err := encode(v)
	must(t, err)
	clone, given := new(T), bytes.Clone(data)
	must(t, decode(given, clone))
	clear(given)
	if again, err := encode(clone); err != nil || !bytes.Equal(again, data) {
		t.Fatalf("the copy has another encoding: %v", err)
	}
	return clone
}

type point struct {
	x, y float32
}

type padded struct {
	flag bool
	n    int
	name string
}

type tree struct {
	parent   *tree
	children []*tree
	at       point
}

// sample has every kind of value. Its stored encoding must always decode, so it
// must stay as it is.
type sample struct {
	small        int8
	count        uint
	z            complex128
	grid         [2][3]int16
	points       []point
	mixed        []padded
	none, empty  []int
	bits         []bool
	unset, blank map[string]int
	byPoint      map[point][]string
	nothing      map[struct{}]struct{}
	units        []struct{}
	data         []float64
	rows         [][]float64
	root         *tree
	inner        *float32
	when         time.Time
	ids          vnode.Set
	random       *rand.Rand
}

func newSample() *sample {
	s := &sample{
		small: -3, count: 1 << 31, z: 1 - 2i, grid: [2][3]int16{{1, 2, 3}, {-4, 5, 6}},
		points: []point{{1, 2}, {3, 4}}, mixed: []padded{{true, -7, "é\xff"}, {}}, empty: []int{}, bits: []bool{true, false},
		blank: map[string]int{}, byPoint: map[point][]string{{1, 1}: {"a", ""}, {2, 0}: nil, {0, 9}: {}},
		nothing: map[struct{}]struct{}{{}: {}}, units: make([]struct{}, 5), data: []float64{1, 2, math.Inf(-1), 4},
		root: &tree{}, when: time.Unix(1e9, 5).UTC(), ids: vnode.Of(1, 2, 9), random: rand.New(rand.NewPCG(1, 2)),
	}
	s.rows, s.inner = [][]float64{s.data[2:], s.data[:2]}, &s.points[1].y
	s.root.children = []*tree{{parent: s.root, at: point{5, 6}}}
	return s
}

func TestFormatOneStaysAsItIs(t *testing.T) {
	text, err := os.ReadFile("testdata/format1.hex")
	must(t, err)
	stored, err := hex.DecodeString(strings.TrimSpace(string(text)))
	must(t, err)
	for range 20 { // maps change their order
		if data, err := encode(newSample()); err != nil || !bytes.Equal(data, stored) {
			t.Fatalf("got %v and\n%x", err, data)
		}
	}
	got := &sample{none: []int{1}, unset: map[string]int{"from New": 1}, blank: map[string]int{"from New": 1}}
	if must(t, decode(stored, got)); !reflect.DeepEqual(got, newSample()) {
		t.Errorf("got %+v", got)
	}
}

func TestSharedMemoryStaysShared(t *testing.T) {
	type named map[int]*point
	type cell struct {
		self    *cell
		own     [4]int
		window  []int
		quad    *[2]int
		points  []point
		dropped *float32
		a       map[int]*point
		b       named
		text    strings.Builder
	}
	c := &cell{points: []point{{1, 2}, {3, 4}, {5, 6}}}
	c.self, c.window, c.quad, c.a = c, c.own[1:3], (*[2]int)(c.own[2:]), map[int]*point{0: &c.points[0]}
	c.b, c.dropped, c.points = c.a, &c.points[2].y, c.points[:1]
	c.text.WriteString("a")
	m := moved(t, c)
	m.b[1] = nil
	m.text.WriteString("b") // which panics if the builder was copied
	if m.self != m || &m.window[0] != &m.own[1] || &m.quad[0] != &m.own[2] || m.a[0] != &m.points[0] || len(m.a) != 2 ||
		m.dropped != &m.points[:3][2].y || *m.dropped != 6 || m.text.String() != "ab" {
		t.Errorf("got %+v", m)
	}
}

func TestTimesAndGeneratorsGoOnAsTheyWould(t *testing.T) {
	type cell struct {
		times  []time.Time
		pcg    rand.PCG
		v2     [2]*rand.Rand
		v1     *randv1.Rand
		number big.Int
		addr   netip.Addr
		mu     sync.Mutex
	}
	berlin, err := time.LoadLocation("Europe/Berlin")
	must(t, err)
	now := time.Now()
	c := &cell{
		times: []time.Time{{}, now, now.UTC(), now.In(berlin), now.In(time.FixedZone("UTC", 77)), now.In(time.FixedZone("", -3600))},
		v1:    randv1.New(randv1.NewSource(4)), addr: netip.MustParseAddr("127.0.0.1"),
	}
	c.v2 = [2]*rand.Rand{rand.New(&c.pcg), rand.New(rand.NewChaCha8([32]byte{1}))}
	c.number.Lsh(big.NewInt(-3), 200)
	goOn := func(c *cell) (text string) {
		for _, when := range c.times {
			text += fmt.Sprintln(when.Round(0), when.AddDate(0, 6, 0), when.IsZero())
		}
		return text + fmt.Sprint(c.v2[0].Uint64(), c.pcg.Uint64(), c.v2[1].Uint64(), c.v1.Uint64(), &c.number, c.addr.Is4(), c.mu.TryLock())
	}
	goOn(c)
	if got, want := goOn(moved(t, c)), goOn(c); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestALongChainNeedsNoDeepStack(t *testing.T) {
	type link struct{ next *link }
	const length = 50_000
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	head := &link{}
	for range length {
		head = &link{head}
	}
	n, clone := 0, moved(t, head)
	for l := clone.next; l != nil; l = l.next {
		n++
	}
	if diff := Diff(head, clone); n != length || diff != "" {
		t.Errorf("%d links came back: %s", n, diff)
	}
}

// Random windows on a few arrays must see each other's writes as they did before.
func TestWindowsActAsBeforeTheMove(t *testing.T) {
	type cell struct {
		own     [8]padded
		windows [][]padded
		fields  []*int
	}
	for seed := range uint64(300) {
		rng, c := rand.New(rand.NewPCG(seed, 0)), &cell{}
		arrays := [][]padded{c.own[:], make([]padded, 8), make([]padded, 8)}
		for i := range 6 {
			array, cuts := arrays[rng.IntN(3)], []int{rng.IntN(9), rng.IntN(9), rng.IntN(9)}
			slices.Sort(cuts)
			c.windows, c.fields = append(c.windows, array[cuts[0]:cuts[1]:cuts[2]]), append(c.fields, &array[rng.IntN(8)].n)
			*c.fields[i] = 100 + i
			for j := range c.windows[i] {
				c.windows[i][j].name += fmt.Sprint(i)
			}
		}
		use := func(c *cell) (text string) {
			for i := range c.windows {
				*c.fields[i]++
				if w := c.windows[i]; len(w) < cap(w) {
					c.windows[i] = append(w, padded{n: i})
				}
				text += fmt.Sprintln(c.own, c.windows, cap(c.windows[i]), *c.fields[i])
			}
			return text
		}
		if got, want := use(moved(t, c)), use(c); got != want {
			t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, got, want)
		}
	}
}

func TestScratchKeepsWhatItHas(t *testing.T) {
	type part struct {
		kept int64
		left int64 `cell:"scratch"`
	}
	type cell struct {
		part
		parts []part
		f     func() `cell:"scratch"`
	}
	data, err := encode(&cell{part: part{1, 2}, parts: []part{{3, 4}}})
	must(t, err)
	got := cell{part: part{8, 9}, f: func() {}}
	if must(t, decode(data, &got)); got.part != (part{1, 9}) || got.parts[0] != (part{3, 0}) || got.f == nil {
		t.Errorf("got %+v", got)
	}
}

func TestScratchMayNotViewWhatIsReplaced(t *testing.T) {
	type cell struct {
		own  [2]int
		data []int
		rows [][]int `cell:"scratch"`
	}
	codec, err := For(reflect.TypeFor[cell]())
	must(t, err)
	c := &cell{data: make([]int, 4)}
	for _, row := range [][]int{nil, make([]int, 4), c.own[1:]} {
		c.rows = [][]int{row}
		must(t, codec.Check(unsafe.Pointer(c)))
	}
	c.rows = [][]int{c.data[2:]}
	if err := codec.Check(unsafe.Pointer(c)); !strings.Contains(fmt.Sprint(err), "state.cell.rows[0] shares memory with state.cell.data") {
		t.Errorf("got %v", err)
	}
}

type holder[T any] struct{ field T }

func refusal[T any](v T) error {
	_, err := encode(&holder[T]{v})
	return err
}

type constant struct{}

func (constant) Uint64() uint64 { return 4 }

func TestWhatCannotTravelIsNamed(t *testing.T) {
	type misspelt struct {
		n int `cell:"skip"`
	}
	type views struct {
		numbers []float64
		raw     []byte
	}
	type cached struct {
		cache int `cell:"scratch"`
		p     *int
	}
	numbers, c := make([]float64, 2), &cached{}
	c.p = &c.cache
	type peer struct{ all []peer }
	peers := make([]peer, 2)
	peers[1].all = peers
	_, amongPeers := encode(&peers[1])
	for want, err := range map[string]error{
		".field cannot travel with its cell: a func()":      refusal[func()](nil),
		".field[].field cannot travel with its cell: a cha": refusal[[]*holder[chan int]](nil),
		"the interface error could hold":                    refusal[map[int]error](nil),
		"a map's keys must have no pointers":                refusal[map[*int]bool](nil),
		".field.file.":                                      refusal[*os.File](nil),
		"a time.Location has":                               refusal(time.Local),
		"a unique.Handle[string] has":                       refusal(unique.Make("")),
		`.field.n cannot travel with its cell: its tag "sk`: refusal(misspelt{n: 1}),
		"it holds a state.constant":                         refusal(rand.New(constant{})),
		"shares memory with state.views.":                   refusal(views{numbers, bytesAt(unsafe.Pointer(&numbers[0]), 16)}),
		"state.cached.p cannot travel":                      refusal(c),
		"allocate each cell on its own":                     amongPeers,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAChangedStructIsRefused(t *testing.T) {
	data, err := encode(&struct{ a, b int64 }{1, 2})
	must(t, err)
	for change, err := range map[string]error{
		"order": decode(data, &struct{ b, a int64 }{}),
		"name":  decode(data, &struct{ a, c int64 }{}),
		"type":  decode(data, &struct{ a, b float64 }{}),
		"more":  decode(data, &struct{ a, b, c int64 }{}),
	} {
		if err == nil || !strings.Contains(err.Error(), "a field has been") {
			t.Errorf("%s: got %v", change, err)
		}
	}
	var renamed struct {
		a     time.Duration
		cache func() `cell:"scratch"`
		b     time.Duration
	}
	if must(t, decode(data, &renamed)); renamed.a != 1 || renamed.b != 2 {
		t.Errorf("got %+v", renamed)
	}
	if data[0]++; !strings.Contains(fmt.Sprint(decode(data, &renamed)), "format 2") {
		t.Error("a later format was not named")
	}
}

func TestDiffNamesTheField(t *testing.T) {
	for want, change := range map[string]func(*sample){
		"":                                            func(s *sample) { s.none, s.blank, s.when = []int{}, nil, s.when.In(time.FixedZone("", 60)) },
		".small is -3, and 0":                         func(s *sample) { s.small = 0 },
		".grid[1][2] is 6, and 0":                     func(s *sample) { s.grid[1][2] = 0 },
		`.mixed[1].name is "", and "x"`:               func(s *sample) { s.mixed[1].name = "x" },
		".bits is of length 2, and of length 0":       func(s *sample) { s.bits = nil },
		`.byPoint[{1 1}][0] is "a", and "b"`:          func(s *sample) { s.byPoint[point{1, 1}][0] = "b" },
		".byPoint[{2 0}] is of length 0, and missing": func(s *sample) { s.byPoint[point{}] = nil; delete(s.byPoint, point{2, 0}) },
		".root.children[0].parent is set, and nil":    func(s *sample) { s.root.children[0].parent = nil },
		".when is 2001-09-09":                         func(s *sample) { s.when = time.Time{} },
		".random.src is a *rand.PCG, and a state.co":  func(s *sample) { s.random = rand.New(constant{}) },
		".random.src is {":                            func(s *sample) { s.random.Uint64() },
	} {
		before, after := newSample(), newSample()
		before.data[0], after.data[0] = math.NaN(), -math.NaN()
		change(after)
		if got := Diff[any](before, after); (got == "") != (want == "") || want != "" && !strings.HasPrefix(got, "state.sample"+want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	data, err := encode(newSample())
	must(f, err)
	f.Add(data)
	f.Fuzz(decodeSafely)
}

func decodeSafely(t *testing.T, data []byte) {
	var s sample
	if decode(data, &s) == nil {
		_, err := encode(&s) // which follows every reference
		must(t, err)
	}
}

func TestDamageIsSafe(t *testing.T) {
	data, err := encode(newSample())
	must(t, err)
	for i := range data {
		if decode(data[:i], &sample{}) == nil {
			t.Errorf("the first %d bytes were accepted", i)
		}
		for _, step := range []byte{1, 2, 128, 255} {
			changed := bytes.Clone(data)
			changed[i] += step
			decodeSafely(t, changed)
		}
	}
}

// BenchmarkNumbers has each direction beside the copy that does as much.
func BenchmarkNumbers(b *testing.B) {
	const rows, cols = 1 << 10, 1 << 10
	type cell struct {
		data []float64
		rows [][]float64
	}
	whole, split := &cell{data: make([]float64, rows*cols)}, &cell{}
	for i := range whole.data {
		whole.data[i] = float64(i)
	}
	for row := range slices.Chunk(whole.data, cols) {
		split.rows = append(split.rows, slices.Clone(row))
	}
	c, err := For(reflect.TypeFor[cell]())
	must(b, err)
	data, err := encode(whole)
	must(b, err)
	buf := make([]byte, 2*len(data))
	run := func(name string, f func() error) {
		b.Run(name, func(b *testing.B) {
			for b.SetBytes(8 * rows * cols); b.Loop(); {
				must(b, f())
			}
		})
	}
	run("copy", func() error { copy(buf, data); return nil })
	run("encode", func() error { _, err := c.Append(buf[:0], unsafe.Pointer(whole)); return err })
	run("encode-rows", func() error { _, err := c.Append(buf[:0], unsafe.Pointer(split)); return err })
	run("clone", func() error { whole.data = slices.Clone(whole.data); return nil })
	run("decode", func() error { return c.Decode(data, unsafe.Pointer(whole)) })
}
