// Package replica runs alignment for a storage: it adapts the storage's ledger
// and a session to the engine, and owns the goroutines that drive it. It also
// keeps the Directory of storages, from which quorums are drawn.
package replica
