// Package volumes tests varve processes on every volume, against a real
// InfluxDB and a real S3 server.
package volumes
