package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

const module = "github.com/varve-io/varve/"

// layers names all that each part may depend on, directly or not, outside
// itself. A name covers the packages below it.
var layers = map[string][]string{
	"hlc":             {},
	"netcore/keyexpr": {},
	"netcore":         {"hlc", "internal/binenc"},
	"backends":        {"hlc", "internal/binenc", "netcore/keyexpr"},
	"alignment":       {"hlc", "internal/binenc"},
	"client":          {"hlc", "internal", "netcore", "backends"},
	"server":          {"hlc", "internal", "netcore", "backends", "alignment", "client"},
}

// notInTheProduct is what the binary must not depend on, and outermost what
// only the binary may.
var (
	notInTheProduct = []string{"bench", "e2e", "examples", "internal/must", "internal/rig", "internal/testkit"}
	outermost       = []string{"cmd", "internal/cli"}
)

func within(pkg string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return pkg == part || strings.HasPrefix(pkg, part+"/") })
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	testkit.Binary(t) // so that a change of any source runs this test again
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"cmd/varve")
	result := testkit.Run(t, list)
	if result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	unseen := len(layers)
	for line := range strings.Lines(result.Stdout) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if pkg, found := strings.CutPrefix(path, module); found {
				ours = append(ours, pkg)
			}
		}
		if len(ours) == 0 {
			continue
		}
		pkg, dependencies := ours[0], ours[1:]
		if within(pkg, notInTheProduct...) {
			t.Errorf("the binary depends on %s", pkg)
		}
		for part, allowed := range layers {
			if pkg == part {
				unseen--
			}
			for _, dependency := range dependencies {
				if within(pkg, part) && (!within(dependency, append(allowed, part)...) || within(dependency, outermost...)) {
					t.Errorf("%s depends on %s", pkg, dependency)
				}
			}
		}
	}
	if unseen != 0 {
		t.Errorf("%d of the layers are not in the binary", unseen)
	}
}
