// Doorbell is a self-hosted webhook delivery service.
package main

import "github.com/doorbellhq/doorbell/internal/cli"

func main() { cli.Main() }
