// Package alignment makes the replicas of a storage converge.
//
// Replicas receive publications as ordinary subscribers; alignment repairs what
// they missed. Each publishes a digest of what it holds. One that sees a digest
// unlike its own pulls from the sender, narrowing down to the events it lacks.
// Nothing is pushed, and whoever answers a pull keeps no state, so a pull that
// is cut resumes by comparing again.
//
// One Engine schedules pulls in two dialects. With zenohd it speaks zenohd's
// (the files stock_*.go), over the newest state of each key in hot, warm and
// cold eras. With varve it speaks its own (native_*.go), over original events,
// history included, by splitting ranges of time until they are small.
//
// The package does no I/O and starts no goroutine. Messages and the time come in
// through Engine's methods; it reaches the data through Store, which also makes
// every decision about which event wins, and other replicas through Network.
package alignment
