package archive

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// unfinished names a file that is being written. Shells' patterns pass over it.
const unfinished = ".unfinished-*"

// directory is a place on the file system, private to its owner.
type directory string

func (d directory) put(_ context.Context, folder, name string, content []byte) error {
	folder = filepath.Join(string(d), folder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, unfinished)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(folder, name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncUpwards(folder)
}

// syncUpwards makes a directory's entries durable, and the way to it, any part of which may be new.
func syncUpwards(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	for depth := 0; ; depth, path = depth+1, filepath.Dir(path) {
		dir, err := os.Open(path)
		if err == nil {
			err = errors.Join(dir.Sync(), dir.Close())
		}
		if err != nil && depth < 2 {
			return err
		}
		// One above the archive that we may not sync is not one that we made.
		if err != nil || path == filepath.Dir(path) {
			return nil
		}
	}
}

func (d directory) get(_ context.Context, folder, name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(d), folder, name))
}

func (d directory) list(_ context.Context, folder string) (names []string, _ error) {
	entries, err := os.ReadDir(filepath.Join(string(d), folder))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (d directory) probe(context.Context) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(string(d), unfinished)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func (directory) refused(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS)
}
