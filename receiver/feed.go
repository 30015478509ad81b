package receiver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/rawjson"
)

// ErrGap means that the sender no longer has some of the events that come next. See [Feed.OnGap].
var ErrGap = errors.New("receiver: events passed the sender's retention before they were read; set Feed.OnGap to recover")

// errRefused is an answer that asking again will not change.
var errRefused = errors.New("receiver: the feed refused")

// Feed is an account's catch-up feed. It has each event whole and in its newest
// version, whatever an endpoint's format, pin, channels and filter.
type Feed struct {
	// URL is the sender's, without /v1. Key is an account_read key. Both are required.
	URL, Key string
	// Types are those to store, as in an endpoint's enabled_events: "order.paid", "order.*". None means all.
	// Each set of types has a cursor of its own.
	Types []string
	// Since is where a feed that has no cursor yet begins. Zero is the oldest event kept.
	// Set it if earlier events took effect without this inbox.
	Since time.Time
	// Name tells cursors apart. It is needed only to follow several accounts into one inbox.
	Name string
	// OnGap is called when unread events are gone for good. It should reload your state from the
	// platform. Once it returns nil, reading goes on with what is left; after an error it is called again.
	// Without it, Reconcile returns [ErrGap].
	OnGap func(context.Context) error
	// Client defaults to [http.DefaultClient]. A call is held for up to 30 seconds.
	Client *http.Client
}

func (f Feed) check() error {
	if u, err := url.Parse(f.URL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || f.Key == "" {
		return errors.New(`receiver: a feed needs a Key, and a URL such as "https://hooks.example.com"`)
	}
	for _, pattern := range f.Types {
		if name := strings.TrimSuffix(pattern, ".*"); pattern != "*" && (name == "" || strings.ContainsAny(name, "*, ")) {
			return fmt.Errorf(`receiver: %q is neither a type nor a family such as "order.*"`, pattern)
		}
	}
	return nil
}

func (f Feed) cursorName() string {
	return f.Name + " " + strings.Join(slices.Sorted(slices.Values(f.Types)), ",")
}

// wants filters here and not at the sender, so that the cursor of a rare type keeps ahead of the retention.
func (f Feed) wants(m Message) bool {
	return len(f.Types) == 0 || slices.ContainsFunc(f.Types, func(pattern string) bool {
		family, isFamily := strings.CutSuffix(pattern, "*")
		return m.Type == pattern || isFamily && strings.HasPrefix(m.Type, family)
	})
}

type page struct {
	Data       []Message `json:"data"`
	NextCursor string    `json:"next_cursor"`
}

// read waits for a page of events.
func (f Feed) read(ctx context.Context, query url.Values) (p page, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL+"/v1/events?limit=1000&wait=30s&"+query.Encode(), nil)
	if err != nil {
		return p, err
	}
	request.Header.Set("Authorization", "Bearer "+f.Key)
	reply, err := cmp.Or(f.Client, http.DefaultClient).Do(request)
	if err != nil {
		return p, err
	}
	defer reply.Body.Close()
	if status := reply.StatusCode; status != http.StatusOK {
		problem, _ := io.ReadAll(io.LimitReader(reply.Body, 1000)) // the status alone will do
		err := fmt.Errorf("%s: %s", reply.Status, strings.TrimSpace(string(problem)))
		switch {
		case status == http.StatusGone:
			return p, ErrGap
		case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
			return p, fmt.Errorf("%w: %w", errRefused, err)
		}
		return p, err
	}
	// The sender ends a page soon after 16 MiB.
	body, err := io.ReadAll(io.LimitReader(reply.Body, 64<<20))
	if err != nil {
		return p, err
	}
	rest, lifted := rawjson.Lift(body, rawjson.InPage)
	err = json.Unmarshal(rest, &p)
	for i := range p.Data {
		p.Data[i].Data = lifted.Restore(p.Data[i].Data)
	}
	return p, err
}
