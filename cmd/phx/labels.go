package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// labels is the value of --label and --where.
type labels map[string]string

func (l *labels) Type() string { return "key=value" }

func (l *labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(*l)) {
		pairs = append(pairs, key+"="+(*l)[key])
	}
	return strings.Join(pairs, ",")
}

func (l *labels) Set(s string) error {
	for pair := range strings.SplitSeq(s, ",") {
		key, value, found := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !found || key == "" || strings.Contains(value, "=") {
			return errors.New("want key=value, such as gpu=a100")
		}
		if earlier, repeated := (*l)[key]; repeated && earlier != value {
			return fmt.Errorf("%s is already %s, and a node has one value for each key", key, earlier)
		}
		if *l == nil {
			*l = labels{}
		}
		(*l)[key] = value
	}
	return nil
}
