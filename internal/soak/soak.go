// Package soak lets a test run long under `make soak`, and briefly otherwise.
package soak

import "os"

// Size returns long if VARVE_SOAK is set, and quick if not.
func Size[T any](quick, long T) T {
	if os.Getenv("VARVE_SOAK") != "" {
		return long
	}
	return quick
}
