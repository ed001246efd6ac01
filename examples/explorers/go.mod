// A module of its own keeps Cap'n Proto out of varve's dependencies. varve
// itself comes from this checkout, through go.work.
module github.com/varve-io/varve/examples/explorers

go 1.26.0

require zombiezen.com/go/capnproto2 v2.18.0+incompatible
