package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	defaultSimulatedEvents = 1000
	// maxSimulatedEvents keeps the simulated queue within about a gigabyte.
	maxSimulatedEvents = 10_000_000
	maxSimulatedOutage = 30 * webhook.Day
)

type simulateCommand struct {
	RetrySchedule []webhook.Duration `default:"${ladder}" help:"The gaps between attempts."`
	Outage        webhook.Duration   `default:"3h" help:"How long the receiver fails, up to 30d."`
	Kind          simulate.Kind      `default:"refused" enum:"refused,hanging,503,500" help:"How it fails: ${enum}."`
	Events        *int               `xor:"traffic" placeholder:"N" help:"Events published evenly over the outage (default 1000)."`
	Rate          *float64           `xor:"traffic" placeholder:"N" help:"Events a second during the outage, in place of --events."`
	Seed          uint64             `default:"1" help:"Picks the jitter. The same seed gives the same run."`
	JSON          bool               `help:"Print the report as JSON."`
}

func (c *simulateCommand) Run(ctx context.Context) error {
	if err := webhook.CheckSchedule("--retry-schedule", c.RetrySchedule); err != nil {
		return err
	}
	if c.Outage.Std() < time.Second || c.Outage.Std() > maxSimulatedOutage {
		return errors.New("--outage must be between 1s and 30d")
	}
	events, err := c.events()
	if err != nil {
		return err
	}
	ladder := append([]webhook.Duration{}, c.RetrySchedule...) // [] in JSON, not null
	report, err := simulate.Outage{Ladder: ladder, Kind: c.Kind, Length: c.Outage.Std(), Events: events, Seed: c.Seed}.Run(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	_, err = fmt.Print(report)
	return err
}

func (c *simulateCommand) events() (int, error) {
	switch {
	case c.Rate != nil:
		if *c.Rate <= 0 || math.IsNaN(*c.Rate) {
			return 0, errors.New("--rate must be above zero")
		}
		events := math.Round(*c.Rate * c.Outage.Std().Seconds())
		if events > maxSimulatedEvents {
			return 0, fmt.Errorf("--rate %g for %s is more than %d events; lower it, or shorten --outage", *c.Rate, c.Outage, maxSimulatedEvents)
		}
		return max(int(events), 1), nil
	case c.Events == nil:
		return defaultSimulatedEvents, nil
	case *c.Events < 1 || *c.Events > maxSimulatedEvents:
		return 0, fmt.Errorf("--events must be between 1 and %d", maxSimulatedEvents)
	default:
		return *c.Events, nil
	}
}
