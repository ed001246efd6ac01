//go:build peer

package links

import (
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestDevicesThatZenohdDials(t *testing.T) { overDevices(t, testkit.NewVarve, testkit.NewZenohd) }
func TestDevicesThatZenohdListensOn(t *testing.T) {
	overDevices(t, testkit.NewZenohd, testkit.NewVarve)
}
