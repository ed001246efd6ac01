// Package survey holds the explorers' messages. To compile survey.capnp again,
// have capnp and the capnpc-go of zombiezen.com/go/capnproto2 on PATH, and run
// go generate.
package survey

//go:generate sh -c "capnp compile -ogo -I $(go list -m -f '{{.Dir}}' zombiezen.com/go/capnproto2)/std survey.capnp"
