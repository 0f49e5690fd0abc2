package dht

import (
	"testing"
	"testing/synctest"
)

// In a bubble it is the year 2000. The rendezvous and the member have today's date.
func TestClocksNeedNotAgree(t *testing.T) {
	c := serve(t, loopback).cluster("lab")
	member := start(t, c, "today")
	synctest.Test(t, func(t *testing.T) {
		d, err := openDirectory(c, secret)
		check(t, err)
		defer d.close()
		records, err := d.exchange(t.Context(), nil)
		if check(t, err); len(records) != 1 || !records[0].present {
			t.Errorf("got %+v, want the record of %s", records, member.Name())
		}
	})
}
