package cli

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/server"
)

// How long a call is repeated: while a person waits for it, and in the middle of a long run.
const (
	retryBriefly   = 2 * time.Second
	retryPatiently = time.Minute
)

// address says which server to call, and as whom.
type address struct {
	URL    string `name:"url" help:"The server. The default is http://127.0.0.1:8470." env:"DOORBELL_URL"`
	APIKey string `help:"For a local server, the default is the api-key file in --data." env:"DOORBELL_API_KEY" placeholder:"KEY"`
}

func (a address) base() string {
	return strings.TrimRight(cmp.Or(strings.TrimSpace(a.URL), client.DefaultURL), "/")
}

func (a address) isLocal() bool {
	u, err := url.Parse(a.base())
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // a name is no loopback address
	return ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

func (a address) dial(data string, retryFor time.Duration) (*client.Client, error) {
	config := client.Config{URL: a.base(), APIKey: a.APIKey, RetryFor: retryFor}
	if _, err := client.New(client.Config{URL: config.URL}); err != nil {
		return nil, usageError("--url: %w", err)
	}
	if config.APIKey == "" {
		if !a.isLocal() {
			return nil, usageError("give --api-key or DOORBELL_API_KEY: the key in the data directory is sent only to this machine")
		}
		key, err := os.ReadFile((&server.Storage{Data: data}).APIKeyPath())
		if err != nil {
			return nil, usageError("give --api-key, or the server's --data: %w", err)
		}
		config.APIKey = string(key)
	}
	doorbell, err := client.New(config)
	if err != nil {
		return nil, usageError("--api-key: %w", err)
	}
	return doorbell, nil
}

// remote holds the flags of a command that calls a server.
type remote struct {
	address
	Data string `help:"A local server's data directory." default:"./doorbell-data" env:"DOORBELL_DATA" placeholder:"DIR"`
}

func (r remote) client() (*client.Client, error) { return r.dial(r.Data, retryBriefly) }

// patientClient rides out a restart of the server, but fails at once if there is none.
func (r remote) patientClient(ctx context.Context) (*client.Client, error) {
	doorbell, err := r.client()
	if err != nil {
		return nil, err
	}
	defer doorbell.Close()
	if _, err := doorbell.Meta(ctx); err != nil {
		return nil, err
	}
	return r.dial(r.Data, retryPatiently)
}

// session is a remote command whose output may be JSON.
type session struct {
	remote
	JSON bool `help:"Print JSON, an object to a line."`
}

// ask makes a call, and prints its reply as JSON or for people.
func ask[T any](s session, call func(*client.Client) (*T, error), show func(*T)) error {
	doorbell, err := s.client()
	if err != nil {
		return err
	}
	reply, err := call(doorbell)
	if err != nil {
		return err
	}
	if s.JSON {
		return printLine(reply)
	}
	show(reply)
	return nil
}
