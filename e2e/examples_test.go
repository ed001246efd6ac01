package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/varve-io/varve/examples/archive/fleet"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// runExample runs an example as the README says, and returns what it prints.
// The examples check their own results, and fail if one is wrong.
func runExample(t *testing.T, name string) string {
	t.Helper()
	testkit.Binary(t)
	root, err := rig.Root()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", "./examples/"+name)
	cmd.Dir = root
	result := testkit.Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func TestWorkshopExample(t *testing.T) {
	t.Parallel()
	if story := runExample(t, "workshop"); !strings.Contains(story, "1 of 2") {
		t.Fatalf("the story does not reach its end:\n%s", story)
	}
}

func TestArchiveExample(t *testing.T) {
	t.Parallel()
	story := runExample(t, "archive")
	for _, question := range fleet.Questions() {
		if !strings.Contains(story, question.Answer[0]) {
			t.Errorf("no answer to %s in:\n%s", question.Selector, story)
		}
	}
}

func TestCatalogAndDurableExamples(t *testing.T) {
	t.Parallel()
	for name, lines := range map[string][]string{
		"catalog": {"12000 records in 24 pages", "11999 records in 24 pages", "is denied"},
		"durable": {"gets 1 2 3 4 5\n", "gets 6 7 8 9 10 11\n", "gets (missed 12) 24 25", "gets 32 33\n"},
	} {
		t.Run(name, func(t *testing.T) {
			story := runExample(t, name)
			for _, line := range lines {
				if !strings.Contains(story, line) {
					t.Errorf("the story lacks %q:\n%s", line, story)
				}
			}
		})
	}
}
