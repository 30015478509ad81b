// Package chaos holds only tests: a seeded campaign of faults against real
// servers under load. docs/faults.md says what it does and checks.
package chaos
