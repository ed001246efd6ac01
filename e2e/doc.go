// Package e2e tests the varve binary as its users meet it: real processes,
// driven by stock Zenoh clients, HTTP and the command line. Files with the
// build tag "peer" also need the zenohd of `make peer`.
package e2e
