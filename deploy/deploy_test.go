// Package deploy checks the deployment files against a running varve.
package deploy

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/varve-io/varve/internal/testkit"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// startComposed starts three nodes with the flags of compose.yaml, on loopback.
func startComposed(t *testing.T) (nodes []*testkit.Server) {
	var compose struct {
		Services map[string]struct{ Command []string }
	}
	if err := yaml.Unmarshal(read(t, "compose.yaml"), &compose); err != nil {
		t.Fatal(err)
	}
	var hosts []string
	for name := range compose.Services {
		node := testkit.NewVarve(t)
		node.Config = nil
		nodes, hosts = append(nodes, node), append(hosts, "tcp/"+name+":7447", node.Endpoint)
	}
	for _, node := range nodes {
		for _, flag := range compose.Services["a"].Command[1:] {
			if !strings.Contains(flag, "0.0.0.0") {
				node.Args = append(node.Args, strings.NewReplacer(hosts...).Replace(flag))
			}
		}
		node.Start()
	}
	return nodes
}

func TestThreeReplicasFormAQuorumAndHaveEveryMetric(t *testing.T) {
	nodes := startComposed(t)
	testkit.EventuallyEqual(t, 0, func() int { return nodes[0].CLI("put", "demo/a", "1", "--acks", "3").Code })
	spooled := testkit.Serve(t, "--store", "files/**", "--volume", "fs")
	_, ofSpool := spooled.HTTP(http.MethodGet, "/@varve/metrics", "")
	used := string(read(t, "monitoring/alerts.yaml")) + string(read(t, "monitoring/dashboard.json"))
	testkit.EventuallyEqual(t, "", func() (missing string) {
		_, served := nodes[0].HTTP(http.MethodGet, "/@varve/metrics", "")
		for _, name := range regexp.MustCompile(`\b(varve|process)_\w+`).FindAllString(used, -1) {
			if !strings.Contains(served+ofSpool, "# TYPE "+name+" ") {
				missing += name + " "
			}
		}
		return missing
	})
}

func TestThePackagedConfigurationIsValid(t *testing.T) {
	result := testkit.Run(t, exec.Command(testkit.Binary(t), "config", "check", "varve.json5"))
	if result.Code != 0 || result.Stderr != "" || !strings.Contains(result.Stdout, "demo/**") {
		t.Errorf("got %+v", result)
	}
}
