package state

import (
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"
)

// A heap sort, for one, keeps its result beyond the length.
func TestValuesBeyondTheLengthTravel(t *testing.T) {
	type cell struct {
		numbers []int
		pool    []*point
	}
	m := moved(t, &cell{[]int{1, 2, 3}[:1], []*point{{4, 5}}[:0]})
	if got := fmt.Sprint(m.numbers, m.numbers[:3], len(m.pool), m.pool[:1][0]); got != "[1] [1 2 3] 0 &{4 5}" {
		t.Errorf("got %s", got)
	}
}

func TestRowsOfOneArrayAreSearchedOnce(t *testing.T) {
	const length = 100
	all := make([]*int, length)
	var c struct{ rows [][]*int }
	for i := range all {
		all[i] = new(i)
		c.rows = append(c.rows, all[length-1-i:length-i], all[i:i+1]) // each has the rest as its capacity
	}
	codec, err := For(reflect.TypeOf(c))
	must(t, err)
	found, err := codec.findRegions(unsafe.Pointer(&c))
	if want := 2 + len(c.rows) + length; err != nil || len(found) != want {
		t.Errorf("found %d references, want %d: %v", len(found), want, err)
	}
	for i, row := range moved(t, &c).rows {
		if *row[0] != *c.rows[i][0] {
			t.Errorf("row %d has %d, want %d", i, *row[0], *c.rows[i][0])
		}
	}
}

// Equal times would come back with different pointers to their location, and lookups would miss.
func TestTimesAsKeysAreRefused(t *testing.T) {
	if err := refusal(map[holder[time.Time]]int{}); !strings.Contains(fmt.Sprint(err), "keys must have no pointers") {
		t.Errorf("got %v", err)
	}
}

func TestAShortEncodingCannotAskForMuch(t *testing.T) {
	const huge = 1 << 38
	var slice holder[[]byte]
	data, err := encode(&slice)
	must(t, err)
	// In place of nil: a new block of the third type, and an empty slice at its start.
	data = binary.AppendUvarint(append(data[:len(data)-1], firstNumber+1, 2), huge)
	if decode(append(data, 0, 0, 0, 0), &slice) == nil {
		t.Error("the slice was accepted")
	}

	set := holder[map[struct{}]struct{}]{map[struct{}]struct{}{}}
	data, err = encode(&set)
	must(t, err)
	if decode(binary.AppendUvarint(data[:len(data)-1], huge), &set) == nil {
		t.Error("the map was accepted")
	}

	type unsent struct {
		n int `cell:"scratch"`
	}
	if m := moved(t, &holder[[]unsent]{make([]unsent, 1000)}); len(m.field) != 1000 || m.field[0].n != 0 {
		t.Errorf("%d values without state came back", len(m.field))
	}
}

func TestScratchMayNotViewStateInAnyWay(t *testing.T) {
	type guarded struct {
		sync.Mutex
		data []int
	}
	type cell struct {
		data   []int
		text   *strings.Builder
		whole  []int           `cell:"scratch"`
		pair   [2][]int        `cell:"scratch"`
		matrix *holder[[]int]  `cell:"scratch"`
		index  map[string]*int `cell:"scratch"`
		writer io.Writer       `cell:"scratch"`
		shared *guarded        `cell:"scratch"`
	}
	codec, err := For(reflect.TypeFor[cell]())
	must(t, err)
	memory := make([]int, 8)
	for want, view := range map[string]func(*cell){
		"cell.whole shares":        func(c *cell) { c.whole = memory },
		"cell.pair[0] shares":      func(c *cell) { c.pair[0] = c.data },
		"cell.matrix.field shares": func(c *cell) { c.matrix = &holder[[]int]{c.data} },
		"cell.index[] shares":      func(c *cell) { c.index = map[string]*int{"": &c.data[1]} },
		"cell.writer shares":       func(c *cell) { c.writer = c.text },
		"<nil>":                    func(c *cell) { c.whole, c.shared = memory[:2], &guarded{data: c.data} },
	} {
		c := &cell{data: memory[2:4], text: &strings.Builder{}}
		view(c)
		if err := codec.Check(unsafe.Pointer(c)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
