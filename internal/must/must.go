// Package must ends a test at an error that it does not expect.
package must

import "testing"

// Get returns v, or panics with err.
func Get[T any](v T, err error) T {
	Do(err)
	return v
}

// Do panics with err, if there is one. It serves where no test is at hand.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Pass fails the test with err, if there is one.
func Pass(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
