// Package rig runs varve and the programs around it as real processes on the
// loopback interface. Tests reach it through testkit; the benchmarks and the
// examples use it directly.
package rig

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// Root returns the folder of the checkout that holds the working directory.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "rig")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside a checkout of varve")
})

func toolsDir() (string, error) {
	root, err := Root()
	return cmp.Or(os.Getenv("VARVE_TOOLS"), filepath.Join(root, ".tools")), err
}

// Tool returns the path of a program in the tools folder, which is
// $VARVE_TOOLS or else .tools. The error names the make target that installs it.
func Tool(name, target string) (string, error) {
	dir, err := toolsDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("run `make %s` first: %w", target, err)
	}
	return path, nil
}

// Varve builds the varve binary of this checkout, once, and returns its path.
// It has the race detector if the calling program has.
var Varve = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	tools, err := toolsDir()
	if err != nil {
		return "", err
	}
	race := Race()

	// A lasting path spares the link step when nothing has changed.
	dir := filepath.Join(tools, "build", fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, root, race))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "varve")
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, "./cmd/varve")
	build.Dir = root
	// With its scratch space beside the target, go installs by renaming, so
	// concurrent builds and running copies do not disturb each other.
	build.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if !race {
		// As it is released. With cgo, Pebble allocates and compresses in C.
		build.Env = append(build.Env, "CGO_ENABLED=0")
	}
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build varve: %w\n%s", err, out)
	}
	return path, nil
})

// Race reports whether the calling program has the race detector.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
