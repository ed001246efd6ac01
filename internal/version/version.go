// Package version says which varve this is.
package version

import "runtime/debug"

// release is set for a release by the linker:
// -X github.com/varve-io/varve/internal/version.release=v1.2.3
var release string

// String returns the release, or what the Go toolchain knows of the checkout.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
