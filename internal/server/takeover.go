package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A database is several files, which no one step can replace. So a restore is decided by one rename,
// of restoringFolder to replacingFolder, and whoever next uses the directory does what is left.
const (
	restoringFolder = "restoring"
	replacingFolder = "replacing"
	newFolder       = "new" // in either, with the files to move in
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// takeOver puts the staged database in service, and returns where the old one is, if there was one.
func (s *Storage) takeOver() (aside string, _ error) {
	if hasLog(filepath.Join(s.path(restoringFolder), newFolder, databaseFile)) {
		return "", errors.New("the copy of the backup could not be written whole")
	}
	if err := os.Rename(s.path(restoringFolder), s.path(replacingFolder)); err != nil {
		return "", err
	}
	return s.finishRestore()
}

// finishRestore needs the directory's lock. It can be cut off anywhere, and run again.
func (s *Storage) finishRestore() (aside string, err error) {
	old, staged := s.path(replacingFolder), filepath.Join(s.path(replacingFolder), newFolder)
	if !exists(old) {
		return "", nil
	}
	move := func(from, to, name string) {
		if err == nil && exists(filepath.Join(from, name)) {
			err = os.Rename(filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	for _, names := range [][]string{{encryptionKeyFile}, {databaseFile, databaseFile + "-wal", databaseFile + "-shm"}} {
		if exists(filepath.Join(staged, names[0])) {
			for _, name := range names {
				move(s.Data, old, name)
			}
			move(staged, s.Data, names[0])
		}
	}
	if err == nil {
		err = os.RemoveAll(staged)
	}
	if err == nil && os.Remove(old) != nil { // it is not empty
		aside = s.path("replaced-" + time.Now().UTC().Format(time.DateOnly) + "-" + rand.Text()[:8])
		err = os.Rename(old, aside)
	}
	if err != nil {
		return "", fmt.Errorf("finishing the restore in %s, which the next command will try again: %w", old, err)
	}
	return aside, nil
}

// settle finishes a restore that was cut off, for a command that takes no lock.
func (s *Storage) settle() error {
	if !exists(s.path(replacingFolder)) {
		return nil
	}
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	return unlock()
}
