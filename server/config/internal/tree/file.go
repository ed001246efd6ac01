package tree

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes bounds a configuration file.
const maxFileBytes = 16 << 20

// ReadFile reads an object from a file: YAML if its name says so, else JSON5.
func ReadFile(path string) (*Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	text, parse := string(content), ParseJSON5
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case err != nil:
		return nil, fmt.Errorf("read the configuration: %w", err)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	case strings.TrimSpace(text) == "":
		return nil, fmt.Errorf("%s is empty", path)
	case !utf8.ValidString(text):
		before, _, _ := strings.Cut(strings.ToValidUTF8(text, "\x00"), "\x00")
		return nil, fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", path, 1+strings.Count(before, "\n"))
	case extension == ".toml":
		return nil, fmt.Errorf("%s: TOML is not read; write the file as JSON5, JSON or YAML", path)
	case extension == ".yaml" || extension == ".yml":
		parse = ParseYAML
	}
	n, err := parse(text, path)
	if err == nil && n.Kind != Object {
		return nil, fmt.Errorf("%s: want an object of settings, not %v", path, n.Kind)
	}
	return n, err
}
