// Package peer names the nodes of a cluster.
package peer

import (
	"bytes"
	"encoding/hex"
	"fmt"
)

// ID is a node's identity: the hash of the key that its process made at
// start. Addresses and names are only hints. The zero ID names nobody.
type ID [16]byte

// String returns the ID in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Short returns enough of the ID to tell nodes apart in a log.
func (id ID) Short() string { return hex.EncodeToString(id[:4]) }

// Compare orders IDs by their bytes.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// MarshalText is [ID.String], for JSON.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is [Parse], for JSON.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = Parse(string(text))
	return err
}

// Parse is the inverse of [ID.String].
func Parse(s string) (ID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not a node identity", s)
	}
	return ID(b), nil
}
