package testkit

import (
	"os"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

// StartInfluxDB starts a real InfluxDB, with env added to its environment.
func StartInfluxDB(t testing.TB, env ...string) *rig.Service {
	t.Helper()
	return startService(t, rig.NewInfluxDB, env)
}

// StartInfluxDB2 starts a real InfluxDB 2.x that has yet to be set up.
func StartInfluxDB2(t testing.TB) *rig.Service {
	t.Helper()
	return startService(t, rig.NewInfluxDB2, nil)
}

// StartS3 starts a real S3 server; see rig.NewS3. From then on no AWS client in
// this process or its children asks the machine's metadata service.
func StartS3(t testing.TB) *rig.Service {
	t.Helper()
	must.Pass(t, os.Setenv("AWS_EC2_METADATA_DISABLED", "true"))
	return startService(t, rig.NewS3, nil)
}

func startService(t testing.TB, prepare func(dir string) (*rig.Service, error), env []string) *rig.Service {
	t.Helper()
	s, err := prepare(t.TempDir())
	must.Pass(t, err)
	t.Cleanup(func() {
		s.Close()
		if s.Process != nil {
			showLog(t, s.URL, s.Log.String())
		}
	})
	s.Env = append(s.Env, env...)
	must.Pass(t, s.Start())
	return s
}
