package objects

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// One name cannot be both an object and a folder. Whichever comes second gets a
// suffix, which no key can contain. The first is zenohd's.
const (
	objectSuffix = ".##z"
	folderSuffix = ".##d"
)

// These leave room for suffixes within 255 and 1,024 bytes.
const (
	maxChunkBytes = 200
	maxNameBytes  = 800
	maxDepth      = 32
)

// reservedChunks mean something to a file system, to varve, to zenohd or to an
// S3 server.
var reservedChunks = []string{".", "..", ".varve", ".zenoh_datainfo", "xl.meta", ".minio.sys", ".sgwtmp", "lost+found"}

// plainName returns the name that shows key as it is, if that is safe anywhere.
func (a *Archive) plainName(key string) (name string, ok bool) {
	name, ok = a.storage.Strip(key)
	if ok && name == "" {
		return a.rootName, true
	}
	odd := func(r rune) bool { return r == '\\' || !unicode.IsGraphic(r) }
	if !ok || name == a.rootName || len(name) > maxNameBytes || strings.Count(name, "/") >= maxDepth ||
		!utf8.ValidString(name) || strings.ContainsFunc(name, odd) {
		return "", false
	}
	for chunk := range strings.SplitSeq(name, "/") {
		// Windows drops a final dot or space, and reserves some names.
		if len(chunk) > maxChunkBytes || slices.Contains(reservedChunks, fold(chunk)) || strings.TrimRight(chunk, ". ") != chunk || !filepath.IsLocal(chunk) {
			return "", false
		}
	}
	return name, true
}

func hashedName(key string) string {
	return fmt.Sprintf("%s%x", valuesFolder, sha256.Sum256([]byte(key)))
}

// fold makes equal the names that some file systems cannot tell apart.
func fold(name string) string { return strings.ToLower(norm.NFC.String(strings.TrimLeft(name, "/"))) }

// namesLike is the prefix of the catalog's entries for all names that fold alike.
func namesLike(name string) string { return nameSpace + fold(name) + "\x00" }

// chooseName returns a name for key that clashes with none in the catalog.
func (a *Archive) chooseName(c *spool.Catalog, key string) string {
	plain, ok := a.plainName(key)
	if !ok {
		return hashedName(key)
	}
	folders := strings.Split(plain, "/")
	name := ""
	for _, folder := range folders[:len(folders)-1] {
		if name += folder; c.Has(namesLike(name)) {
			name += folderSuffix
		}
		name += "/"
	}
	if name += folders[len(folders)-1]; c.Has(nameSpace + fold(name) + "/") {
		name += objectSuffix
	}
	if c.Has(namesLike(name)) {
		return hashedName(key)
	}
	return name
}

// keyOf returns the storage's key that another program's object stands for.
func (a *Archive) keyOf(name string) (key string, ok bool) {
	rest := strings.TrimSuffix(strings.ReplaceAll(strings.TrimLeft(name, "/"), folderSuffix+"/", "/"), objectSuffix)
	if rest == "" || strings.Contains("/"+rest, "/"+OwnFolder) {
		return "", false
	}
	if rest == a.rootName && a.storage.StripPrefix != "" {
		rest = ""
	}
	key = a.storage.Unstrip(rest)
	return key, keyexpr.Validate(key) == nil && !keyexpr.IsWild(key) && keyexpr.Intersects(a.storage.KeyExpr, key)
}
