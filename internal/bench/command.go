// Package bench is `doorbell bench`: it runs a server between producers and a
// fleet of loopback receivers, and reports speed, cost and anything lost.
//
// A scenario is one or more trials. A trial starts a server, or the relay that
// is the baseline, gives it fleets of accounts and endpoints, and runs loads
// against them. Each fleet's ledger checks that what was acknowledged arrives.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"time"
)

// The server's limits on a batch.
const (
	maxBatchEvents = 1000
	maxBatchBytes  = 16 << 20
)

// Command is `doorbell bench`.
type Command struct {
	Scenario string  `default:"mix" enum:"mix,hanging,sudden-hang,import,backlog,connections,idle-endpoints,idle,features,lists,streams,soak,nodes,sources,metrics,wide,big-store,replay" help:"What to measure: ${enum}."`
	Scale    float64 `default:"1" help:"Multiplies a named scenario's own counts and rates."`

	URL          string   `group:"Server" help:"Measure this running server in place of starting one. It must be on this machine and allow loopback endpoints (--dev)."`
	Key          string   `group:"Server" help:"An admin key of the server at --url."`
	Database     string   `group:"Server" placeholder:"URL" help:"Run on this PostgreSQL server, in a new database that is dropped afterwards."`
	OutboxServer string   `group:"Server" placeholder:"URL" help:"A PostgreSQL server with wal_level=logical, for the outbox of --scenario sources."`
	Keep         string   `group:"Server" placeholder:"DIR" help:"Leave the SQLite data of --scenario lists in this new directory, with the admin key in api-key. Given it again, the bench times the lists without filling."`
	ServeFlag    []string `group:"Server" sep:"none" placeholder:"FLAG" help:"One more flag for the server, as in --serve-flag=--timeout=5s. Repeatable. DOORBELL_* variables do not reach it."`

	Duration        time.Duration `group:"Load" help:"How long to measure: 20s, or 10m for a soak."`
	Warmup          time.Duration `group:"Load" default:"2s" help:"How long the load runs before that."`
	Rate            float64       `group:"Load" placeholder:"N" help:"Events a second, evenly paced however the server answers. Unset, the mix saturates the server."`
	Producers       int           `group:"Load" default:"64" help:"Requests open at once when saturating."`
	Accounts        int           `group:"Load" default:"1000" help:"Accounts that publish, besides those that a named scenario adds."`
	Endpoints       float64       `group:"Load" default:"1.5" help:"Endpoints an account, on average."`
	Size            SizeRange     `group:"Load" default:"3KB" help:"Bytes of data an event, or a log-uniform range such as 200B-1MiB."`
	Batch           int           `group:"Load" default:"1" help:"Events a request."`
	IdempotencyKeys bool          `group:"Load" help:"Give every event an idempotency key."`
	EndpointFields  Fields        `group:"Load" placeholder:"JSON" help:"Fields for every endpoint. They must let each event through with its data."`

	Latency   time.Duration `group:"Receivers" help:"How long receivers take to answer."`
	ErrorRate float64       `group:"Receivers" placeholder:"SHARE" help:"Share of deliveries, 0 to 1, whose first attempt gets a 500."`
	Hang      float64       `group:"Receivers" placeholder:"SHARE" help:"Share of the mix's accounts, below 1, whose endpoints never answer."`
	Verify    bool          `group:"Receivers" help:"Check each Standard Webhooks signature, and that data arrived byte for byte."`
	TLS       string        `group:"Receivers" default:"off" enum:"off,http1,http2" help:"Receive over HTTPS: ${enum}."`
	Patience  time.Duration `group:"Receivers" default:"30s" help:"Count what is missing as lost once nothing has arrived for this long."`

	Retention       time.Duration `group:"Soak" default:"2m" help:"The server's retention."`
	LongTransaction bool          `group:"Soak" help:"Hold a REPEATABLE READ transaction open beside the server. Needs --database."`

	NoBaseline bool `help:"Do not run the no-storage relay. It runs only for a saturated mix whose receivers neither fail nor hang."`
	JSON       bool `help:"Print the report as JSON."`

	netHTTP bool // plain receivers run on the stack that HTTPS ones need
}

// Run prints the report, and fails if anything acknowledged was lost or altered.
func (c *Command) Run(ctx context.Context) error {
	report, err := c.measure(ctx)
	if err != nil {
		return err
	}
	write := report.writeTable
	if c.JSON {
		write = report.writeJSON
	}
	return errors.Join(write(os.Stdout), report.brokenPromises())
}

func (c *Command) measure(ctx context.Context) (report, error) {
	if c.Scenario == "soak" {
		c.Duration = cmp.Or(c.Duration, soakDuration)
	}
	c.Duration = cmp.Or(c.Duration, 20*time.Second)
	if err := c.check(); err != nil {
		return report{}, err
	}
	results, err := scenarios[c.Scenario](ctx, c)
	return newReport(c.Scenario, results), err
}

func (c *Command) check() error {
	const envelopeSize = 200
	external := c.URL != ""
	scheme, signsOtherwise := c.EndpointFields["signature"]
	for _, rule := range []struct {
		holds     bool
		complaint string
	}{
		{c.Scale > 0 && c.Scale <= 100, "--scale must be above 0 and at most 100"},
		{c.Duration > 0 && c.Duration <= 6*time.Hour, "--duration must be above 0 and at most 6h"},
		{c.Warmup >= 0 && c.Latency >= 0, "--warmup and --latency cannot be negative"},
		{c.Patience > 0, "--patience must be above 0"},
		{c.Rate >= 0, "--rate cannot be negative"},
		{c.Producers >= 1 && c.Producers <= maxConnections, fmt.Sprint("--producers must be between 1 and ", maxConnections)},
		{c.Accounts >= 1, "--accounts must be at least 1"},
		{c.Endpoints >= 1 && c.Endpoints <= 100, "--endpoints must be between 1 and 100"},
		{c.Batch >= 1 && c.Batch <= maxBatchEvents, fmt.Sprint("--batch must be between 1 and ", maxBatchEvents)},
		{c.Batch*(c.Size.Max+envelopeSize) <= maxBatchBytes, "--batch events of this --size can pass the 16 MiB limit on a batch"},
		{c.ErrorRate >= 0 && c.ErrorRate <= 1, "--error-rate must be between 0 and 1"},
		{c.Hang >= 0 && c.Hang < 1, "--hang must be at least 0 and below 1"},
		{c.Hang == 0 || c.Scenario == "mix", "--hang applies only to --scenario mix"},
		{!c.Verify || !signsOtherwise || string(scheme) == `"standard"`, "--verify checks only the standard signature"},
		{external == (c.Key != ""), "--url and --key go together"},
		{!external || isLoopbackURL(c.URL), "--url must be on loopback, as in http://127.0.0.1:8470, because the receivers are"},
		{!external || c.Database == "" && c.TLS == "off" && len(c.ServeFlag) == 0, "--database, --tls and --serve-flag set up a new server, so they cannot go with --url"},
		{!external || !slices.Contains([]string{"backlog", "idle", "features", "soak", "nodes", "sources", "metrics", "big-store"}, c.Scenario), "this scenario starts the server itself, so it cannot go with --url"},
		{c.Scenario != "features" || c.Rate == 0 && c.TLS == "off" && !c.Verify, "--scenario features saturates, and varies TLS and the signature, so it cannot go with --rate, --tls or --verify"},
		{(c.Scenario == "sources") == (c.OutboxServer != ""), "--scenario sources and --outbox-server go together"},
		{c.Scenario != "nodes" || c.Database != "", "--scenario nodes needs --database"},
		{c.Scenario != "soak" || c.Retention >= 100*time.Millisecond && c.Duration >= 2*c.Retention, "--retention must be at least 100ms, and at most half of --duration"},
		{!c.LongTransaction || c.Scenario == "soak" && c.Database != "", "--long-transaction applies only to --scenario soak, with --database"},
		{c.Keep == "" || c.Scenario == "lists" && !external && c.Database == "", "--keep applies only to --scenario lists, without --url or --database"},
	} {
		if !rule.holds {
			return errors.New(rule.complaint)
		}
	}
	return nil
}

func isLoopbackURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}
