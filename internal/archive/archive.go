// Package archive keeps old history outside the database, as compressed JSON
// Lines by date, in a directory or an S3 bucket.
package archive

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// checkTimeout is how long an archive that does not answer can delay a start.
const checkTimeout = 3 * time.Second

// ErrUnreachable marks a failure that may pass by itself, as opposed to a wrong location.
var ErrUnreachable = errors.New("cannot be reached")

// Location says where an archive is. It holds no credentials, so it may be stored and shown.
type Location struct {
	// Path is an absolute directory, or s3://bucket/prefix.
	Path     string `json:"path"`
	Endpoint string `json:"endpoint,omitzero"` // of an S3 service that is not Amazon's
	Region   string `json:"region,omitzero"`
}

func (l Location) String() string {
	if l.Endpoint != "" {
		return l.Path + " at " + l.Endpoint
	}
	return l.Path
}

// IsDirectory reports whether the archive is on this machine's file system.
func (l Location) IsDirectory() bool { return !strings.HasPrefix(l.Path, "s3://") }

// scheme has two letters or more, since one is a Windows drive.
var scheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+):`)

// Locate reads a directory or an s3:// URL, which the AWS_* variables complete.
func Locate(text string) (Location, error) {
	text = strings.TrimSpace(text)
	switch match := scheme.FindStringSubmatch(text); {
	case text == "":
		return Location{}, errors.New("is empty; give a directory or s3://bucket/prefix")
	case match == nil:
		path, err := filepath.Abs(text)
		return Location{Path: path}, err
	case strings.EqualFold(match[1], "s3"):
		return locateBucket(text)
	default:
		return Location{}, fmt.Errorf("must be a directory or s3://bucket/prefix, not %s:…; an S3 service's address goes in AWS_ENDPOINT_URL", match[1])
	}
}

// place holds files, each in a folder.
type place interface {
	// put returns once the file is durable. Nobody ever sees a part of it.
	put(ctx context.Context, folder, name string, content []byte) error
	get(ctx context.Context, folder, name string) ([]byte, error)
	// list returns the names in a folder, or with "" the folders.
	list(ctx context.Context, folder string) ([]string, error)
	// probe tries to write, and leaves no file.
	probe(ctx context.Context) error
	// refused reports whether err will last until someone changes a setting.
	refused(err error) bool
}

// Archive is safe for concurrent use, by several processes too.
type Archive struct {
	Location Location
	place    place
}

// Open does no I/O.
func Open(location Location) (*Archive, error) {
	if location.IsDirectory() {
		return &Archive{location, directory(location.Path)}, nil
	}
	place, err := openBucket(location)
	return &Archive{location, place}, err
}

// Check tries to write, and creates a directory that is missing.
func (a *Archive) Check(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	probed := make(chan error, 1)
	go func() { probed <- a.place.probe(ctx) }() // a network file system that hangs heeds no context
	select {
	case err = <-probed:
	case <-time.After(checkTimeout + time.Second): // a probe that gives up by itself says why
		err = context.DeadlineExceeded
	}
	switch {
	case err == nil:
		return nil
	case a.place.refused(err):
		return fmt.Errorf("%s cannot be written to: %w", a.Location, err)
	default:
		return fmt.Errorf("%s %w: %w", a.Location, ErrUnreachable, err)
	}
}
