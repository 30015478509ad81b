package send

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	maxTokens     = 20_000
	maxTokenReply = 64 << 10
	maxToken      = 8 << 10
	// tokenLife holds for a token that does not say when it expires.
	tokenLife   = time.Hour
	renewBefore = 30 * time.Second
)

// tokenKey makes any change to an endpoint fetch a new token.
type tokenKey struct {
	endpoint webhook.ID
	version  int64
}

// tokenSlot holds an endpoint's OAuth2 token. Attempts that need one together share one call.
type tokenSlot struct {
	mu      sync.Mutex
	current *tokenCall
}

type tokenCall struct {
	done    chan struct{}
	token   string
	renewAt time.Time
	failure *webhook.Result
}

// authorized makes a request, with a token in header if the endpoint uses
// OAuth2. If a cached token gets a 401, it makes it once more with a new one.
func (s *Sender) authorized(ctx context.Context, ep *webhook.Endpoint, deadline time.Time, header *headers, request func() webhook.Result) webhook.Result {
	if ep.Auth == nil || ep.Auth.Type != webhook.AuthOAuth2 {
		return request()
	}
	var refused *tokenCall
	for {
		call, cached := s.token(ctx, ep, deadline, refused)
		if call.failure != nil {
			return *call.failure
		}
		header.Header = header.Clone() // HTTP/2 may still hold the first request's
		header.set(headerAuthorization, "Bearer "+call.token)
		result := request()
		if result.Status != http.StatusUnauthorized || !cached || refused != nil {
			return result
		}
		refused = call
	}
}

// token returns the endpoint's token, unless that is the refused one, and whether it was cached.
func (s *Sender) token(ctx context.Context, ep *webhook.Endpoint, deadline time.Time, refused *tokenCall) (call *tokenCall, cached bool) {
	slot, _ := s.tokens.Get(tokenKey{ep.ID, ep.Version}, func() (*tokenSlot, error) { return &tokenSlot{}, nil })
	slot.mu.Lock()
	if call = slot.current; call != nil {
		select {
		case <-call.done:
			if call != refused && time.Now().Before(call.renewAt) {
				slot.mu.Unlock()
				return call, true
			}
		default:
			slot.mu.Unlock()
			<-call.done // it began earlier, under the same timeout
			return call, false
		}
	}
	call = &tokenCall{done: make(chan struct{})}
	slot.current = call
	slot.mu.Unlock()
	defer close(call.done)
	s.fetchToken(ctx, ep, deadline, call)
	return call, false
}

// fetchToken keeps the token server's replies out of the result: they may hold a token.
func (s *Sender) fetchToken(ctx context.Context, ep *webhook.Endpoint, deadline time.Time, call *tokenCall) {
	config := clientcredentials.Config{ClientID: ep.Auth.ClientID, ClientSecret: ep.Auth.ClientSecret, TokenURL: ep.Auth.TokenURL, Scopes: ep.Auth.Scopes}
	if ep.Auth.Audience != "" {
		config.EndpointParams = url.Values{"audience": {ep.Auth.Audience}}
	}
	transport := &tokenTransport{sender: s, endpoint: ep, deadline: deadline}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport}))
	failure := webhook.Result{Verdict: webhook.Down}
	switch last := transport.last; {
	case err == nil && len(token.AccessToken) <= maxToken && httpguts.ValidHeaderFieldValue(token.AccessToken):
		life := tokenLife
		if !token.Expiry.IsZero() {
			life = time.Until(token.Expiry)
		}
		call.token, call.renewAt = token.AccessToken, time.Now().Add(life-min(life/4, renewBefore))
		return
	case last.Status == 0:
		failure.Verdict, failure.Error = max(last.Verdict, webhook.Down), "cannot get an OAuth2 token: "+last.Error
	case last.Verdict == webhook.Accepted:
		failure.Error = "cannot get an OAuth2 token: the token server's reply holds none"
	default:
		failure.Error = fmt.Sprintf("cannot get an OAuth2 token: the token server answered %d", last.Status)
	}
	call.failure = &failure
}

// tokenTransport sends the OAuth2 library's calls through the guard, within the attempt's time.
type tokenTransport struct {
	sender   *Sender
	endpoint *webhook.Endpoint
	deadline time.Time
	last     webhook.Result
}

var errNoTokenReply = errors.New("no reply")

func (t *tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	form, err := io.ReadAll(request.Body)
	// The library tries a second way of authenticating after any failure; that helps only after a refusal.
	if err != nil || t.last.Error != "" {
		return nil, errNoTokenReply
	}
	x := t.sender.newExchange(t.endpoint, t.deadline, form)
	x.keep = maxTokenReply
	request.Header.Set("User-Agent", t.sender.userAgent)
	request.Header.Set("Accept", "application/json")
	if t.last = x.run(request.Context(), request.URL, request.Header); t.last.Error != "" {
		return nil, errNoTokenReply
	}
	header := http.Header{"Content-Type": x.replyHeader["Content-Type"]}
	return &http.Response{StatusCode: t.last.Status, Header: header, Body: io.NopCloser(bytes.NewReader(t.last.Body))}, nil
}
