// Package e2e tests whole servers through their API, their command line and
// receivers on loopback. It holds only tests.
package e2e
