package datadir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const maxFolderName = 100

// deviceName matches what Windows takes for a device in any folder.
var deviceName = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)

// StoragePath returns the folder of a storage in the data directory at dir.
func StoragePath(dir, storage string) string {
	return filepath.Join(dir, storagesName, FolderName(storage))
}

// FolderName turns any name into one path element of its own, also on a file
// system that ignores letter case.
func FolderName(name string) string {
	var folder strings.Builder
	for i, c := range []byte(name) {
		plain := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '-'
		if plain && (i > 0 || !deviceName.MatchString(name)) {
			folder.WriteByte(c)
		} else {
			fmt.Fprintf(&folder, "%%%02x", c)
		}
	}
	if text := folder.String(); text != "" && len(text) <= maxFolderName {
		return text
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.*s+%x", maxFolderName-33, folder.String(), sum[:16])
}

func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
