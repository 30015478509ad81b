package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	keyFile     = "api-key" // where the server and the CLI look for it
	samplesFile = "bench-samples.json"
)

// keptDir is the data directory of --keep, or empty without that flag.
type keptDir string

func (d keptDir) file(name string) string { return filepath.Join(string(d), name) }

// open returns the admin key: an earlier fill's, or else newKey. It refuses a
// directory with anything else in it, which could be a real server's.
func (d keptDir) open(newKey string) (string, error) {
	if _, err := os.Stat(d.file(samplesFile)); err == nil {
		key, err := os.ReadFile(d.file(keyFile))
		return strings.TrimSpace(string(key)), err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	if entries, err := os.ReadDir(string(d)); err != nil || len(entries) > 0 {
		return "", errors.Join(fmt.Errorf("--keep: %s must be empty, or hold a fill that was finished", d), err)
	}
	return newKey, os.WriteFile(d.file(keyFile), []byte(newKey+"\n"), 0o600)
}

// samples returns nil unless a fill was finished here.
func (d keptDir) samples() (kept samples, _ error) {
	if d == "" {
		return nil, nil
	}
	text, err := os.ReadFile(d.file(samplesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &kept)
	}
	return kept, err
}

func (d keptDir) save(s samples) error {
	if d == "" {
		return nil
	}
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(d.file(samplesFile), text, 0o600)
}
