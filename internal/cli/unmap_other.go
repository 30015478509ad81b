//go:build !linux

package cli

func unmapStartup() {}
