package rig

import (
	"os"
	"os/exec"
	"path/filepath"
)

// The account of every S3 server that NewS3 prepares.
const (
	S3AccessKey = "varvetest"
	S3SecretKey = "varvetest-secret"
)

// Service is a real InfluxDB or S3 server. It keeps its port and its data when
// it is killed and started again.
type Service struct {
	Address string // "127.0.0.1:port"
	URL     string // "http://127.0.0.1:port"
	Dir     string
	// Env is added to the environment.
	Env []string
	// Process is the latest run, or nil before the first.
	*Process

	command []string
	ready   string // a path that answers once the server is up
	ports   []*Port
}

func newService(dir, tool, target string, ports int) (*Service, error) {
	program, err := Tool(tool, target)
	if err != nil {
		return nil, err
	}
	s := &Service{Dir: dir, command: []string{program}}
	for range ports {
		port, err := ReservePort()
		if err != nil {
			s.Close()
			return nil, err
		}
		s.ports = append(s.ports, port)
	}
	s.Address = s.ports[0].Address()
	s.URL = "http://" + s.Address
	return s, os.MkdirAll(filepath.Join(dir, "data"), 0o700)
}

// NewInfluxDB prepares an InfluxDB 1.x that keeps its files in dir.
func NewInfluxDB(dir string) (*Service, error) {
	s, err := newService(dir, "services/influxd", "tools", 2)
	if err != nil {
		return nil, err
	}
	s.command, s.ready = append(s.command, "run", "-config", os.DevNull), "/ping?verbose=true"
	s.Env = []string{
		"INFLUXDB_REPORTING_DISABLED=true", "INFLUXDB_LOGGING_LEVEL=warn", "INFLUXDB_HTTP_LOG_ENABLED=false",
		"INFLUXDB_HTTP_BIND_ADDRESS=" + s.Address, "INFLUXDB_BIND_ADDRESS=" + s.ports[1].Address(),
		"INFLUXDB_META_DIR=" + filepath.Join(dir, "meta"), "INFLUXDB_DATA_DIR=" + filepath.Join(dir, "data"),
		"INFLUXDB_DATA_WAL_DIR=" + filepath.Join(dir, "wal"),
	}
	return s, nil
}

// NewInfluxDB2 prepares an InfluxDB 2.x that keeps its files in dir, and has yet
// to be set up.
func NewInfluxDB2(dir string) (*Service, error) {
	s, err := newService(dir, "services/influxd2", "test-influxdb2", 1)
	if err != nil {
		return nil, err
	}
	s.ready = "/ready"
	s.command = append(s.command, "--reporting-disabled", "--log-level", "error", "--http-bind-address", s.Address,
		"--bolt-path", filepath.Join(dir, "bolt"), "--engine-path", filepath.Join(dir, "data"))
	return s, nil
}

// NewS3 prepares an S3 server that keeps its files in dir: versitygw, or MinIO
// if $VARVE_TEST_S3 is "minio".
func NewS3(dir string) (*Service, error) {
	if os.Getenv("VARVE_TEST_S3") == "minio" {
		return newMinIO(dir)
	}
	s, err := newService(dir, "services/versitygw", "tools", 1)
	if err != nil {
		return nil, err
	}
	s.ready = "/health"
	s.command = append(s.command, "--port", s.Address, "--access", S3AccessKey, "--secret", S3SecretKey,
		"--health", s.ready, "--quiet", "posix", filepath.Join(dir, "data"))
	return s, nil
}

func newMinIO(dir string) (*Service, error) {
	s, err := newService(dir, "minio/bin/minio", "test-minio", 1)
	if err != nil {
		return nil, err
	}
	s.ready = "/minio/health/cluster"
	s.command = append(s.command, "server", "--quiet", "--address", s.Address,
		"--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	s.Env = []string{
		"MINIO_ROOT_USER=" + S3AccessKey, "MINIO_ROOT_PASSWORD=" + S3SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	return s, nil
}

// Start starts the server and waits until it serves.
func (s *Service) Start() (err error) {
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Env = append(append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), s.Env...)
	if s.Process, err = Start(cmd); err != nil {
		return err
	}
	return s.Await(Patience, func() bool { return Answers(s.URL + s.ready) })
}

// Close kills the server and releases its ports.
func (s *Service) Close() {
	if s.Process != nil {
		s.Kill()
	}
	for _, port := range s.ports {
		port.Release()
	}
}
