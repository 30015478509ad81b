package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/doorbellhq/doorbell/client"
)

// The exit codes, which docs/cli.md lists.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitRefused     = 3
	exitUnreachable = 4
	exitPartial     = 5
	exitInterrupted = 130
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func usageError(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func exitCode(err error) int {
	own, hasOwn := errors.AsType[exitError](err)
	_, refused := errors.AsType[*client.Error](err)
	switch {
	case hasOwn:
		return own.code
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, client.ErrUnreachable), client.Temporary(err):
		return exitUnreachable
	case refused:
		return exitRefused
	}
	return exitFailed
}

// someRefused ends a run in which the server did not take every event.
func someRefused(published int64, err error) error {
	if published == 0 {
		return exitError{err, exitRefused}
	}
	return exitError{err, exitPartial}
}
