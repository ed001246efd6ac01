package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```(sh|text)\n(.*?)```")
	printedTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	pageLink    = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

// docPrelude stands in for what a reader does by eye and by hand: leave a
// server running in a terminal, and wait until it is up and linked, or gone.
const docPrelude = `
set -eu
ip link set lo up
go() {
	case "$*" in
	"run ./cmd/varve "*) shift 2; varve "$@" ;;
	"install ./cmd/varve") ;;
	*) return 1 ;;
	esac
}
varve() {
	if [ "$1" != serve ]; then command varve "$@"; return; fi
	log=$(mktemp -p .)
	command varve "$@" 2>"$log" &
	until grep -q msg=ready "$log"; do kill -0 $! || { cat "$log"; return 1; }; sleep 0.05; done
	if [[ "$*" =~ --store\ ([^ ]*).*\ -e\ ([^ ]*).*\ -l\ ([^ ]*) ]]; then
		for node in "${BASH_REMATCH[@]:2}"; do
			until command varve get "${BASH_REMATCH[1]%%\**}absent" --complete 2 -e "$node" 2>/dev/null; do sleep 0.05; done
		done
	fi
}
pkill() { command pkill "$@"; while pgrep "$@" >/dev/null; do sleep 0.05; done; }
`

// The pages use the default ports, so each runs in namespaces of its own.
func TestTheManualsCommandsWork(t *testing.T) {
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join("..", page))
			if err != nil {
				t.Fatal(err)
			}
			script, outputs := docPrelude, []string{}
			for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
				if block[1] == "sh" {
					script += block[2]
				} else {
					outputs = append(outputs, printedTime.ReplaceAllString(block[2], "TIME"))
				}
			}
			dir := t.TempDir()
			cmd := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc",
				"sh", "-c", `exec bash "$0" 2>&1`, putFile(t, filepath.Join(dir, "page.sh"), script))
			cmd.Dir = dir
			cmd.Env = []string{"HOME=" + dir, fmt.Sprintf("PATH=%s:%s:/usr/sbin", filepath.Dir(testkit.Binary(t)), os.Getenv("PATH"))}
			result := testkit.Run(t, cmd)
			if result.Code != 0 {
				t.Fatalf("exit status %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
			}
			mentions(t, printedTime.ReplaceAllString(result.Stdout, "TIME"), outputs...)
		})
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range pageLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil && !strings.ContainsAny(link[1], " \n") {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
