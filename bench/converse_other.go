//go:build !linux

package main

import "time"

func converse(t *trial, _ string, _ int, _ func(int, []byte) ([]byte, bool)) time.Duration {
	t.failf("the benchmarks need Linux")
	return 0
}
