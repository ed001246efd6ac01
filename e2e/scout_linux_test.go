package e2e

import (
	"os/exec"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// All of it runs in a network namespace of its own, which multicast cannot leave.
func TestScoutFindsAnOpenRouter(t *testing.T) {
	t.Parallel()
	const script = `set -e
		ip link add va type veth peer name vb
		ip address add 10.99.0.1/24 dev va
		for link in lo va vb; do ip link set $link up; done
		"$0" serve -i a1 -l tcp/10.99.0.1:7447 --data "$1" &
		trap "kill $!; wait" EXIT
		for try in $(seq 60); do "$0" scout --timeout 1s | grep a1 && exit; done`
	cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", "sh", "-c", script, testkit.Binary(t), t.TempDir())
	mentions(t, succeeds(t, testkit.Run(t, cmd)), "router  tcp/10.99.0.1:7447")
}
