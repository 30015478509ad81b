package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestHealthShowsTheFiguresBehindItsScore(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if h.sequence == 1 {
				w.WriteHeader(http.StatusTeapot)
			}
		}), in.start()
		endpoint := n.subscribe("acme", r, object{"retry_schedule": []string{"1h"}, "max_concurrency": 1})
		if h := n.healthOf(endpoint); h.Score != 100 || h.Attempts != 0 || h.Backlog != 0 || h.Breaker != "closed" || h.LastError != nil {
			t.Errorf("unused: %+v", h)
		}
		n.publishMany("acme", "a", 4)
		n.awaitAttempts("account=acme", 4)
		h := n.healthOf(endpoint)
		if h.Score != 75 || h.Attempts != 4 || h.SuccessRate != 0.75 || h.Backlog != 1 || h.OldestWait <= 0 ||
			h.LatencyP50 <= 0 || h.LatencyP99 < h.LatencyP50 || *h.LastError != "status 418" {
			t.Errorf("after one failure in four: %+v", h)
		}
		n.changeEndpoint(endpoint.ID, object{"status": "disabled"})
		if h := n.healthOf(endpoint); h.Score != 0 {
			t.Errorf("disabled: %+v", h)
		}
	})
}

func TestEndpointsAreListedByFailureAndBacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		good, bad, n := newReceiver(t, nil), newReceiver(t, answer(http.StatusInternalServerError)), in.start()
		paused := n.subscribe("a", good, object{"status": "paused"})
		idle := n.subscribe("a", good, nil)
		failing := n.subscribe("b", bad, object{"retry_schedule": []string{"1h"}})
		n.publishMany("a", "a", 3)
		n.publishMany("b", "a", 2)
		n.awaitAttempts("", 5)

		for query, want := range map[string][]string{
			"failing=true":           {failing.ID},
			"failing=false":          {idle.ID, paused.ID},
			"failing=true&account=a": nil,
			"status=paused":          {paused.ID},
			"sort=backlog":           {paused.ID, failing.ID, idle.ID},
			"sort=backlog&account=a": {paused.ID, idle.ID},
		} {
			var got []string
			for _, endpoint := range list[api.Endpoint](n.client, "/v1/webhook_endpoints?limit=1&"+query) {
				if got = append(got, endpoint.ID); time.Time(endpoint.FailingSince).IsZero() == (endpoint.ID == failing.ID) {
					t.Errorf("%s: %+v", query, endpoint)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: %v, want %v", query, got, want)
			}
		}
	})
}

func TestAnAccountKeepsItsEmailsAndTier(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const path = "/v1/accounts/acme"
		n := in.start()
		n.call("GET", path, nil).refused(http.StatusNotFound, webhook.CodeNotFound, "")
		as[api.Account](n.call("PATCH", path, object{"emails": []string{" Ann <ann@example.com>"}, "tier": "high"}), http.StatusOK)
		n.sending("pause", object{"account": "acme"})
		as[api.Account](n.call("PATCH", path, object{"name": "Acme"}), http.StatusOK)
		n.call("PATCH", path, object{"tier": "gold"}).refused(http.StatusUnprocessableEntity, webhook.CodeInvalid, "tier")
		n.call("PATCH", path, object{"emails": []string{"a@example.com\r\nBcc: b@example.com"}}).refused(http.StatusUnprocessableEntity, webhook.CodeInvalid, "emails")

		n.restart()
		got := get[api.Account](n.client, path)
		if got.Name != "Acme" || got.Tier != webhook.TierHigh || !slices.Equal(got.Emails, []string{"ann@example.com"}) || !got.Paused {
			t.Errorf("account: %+v", got)
		}
		got = as[api.Account](n.call("PATCH", path, object{"tier": nil, "emails": nil}), http.StatusOK)
		if got.Name != "Acme" || got.Tier != webhook.TierNormal || len(got.Emails) != 0 {
			t.Errorf("after a reset: %+v", got)
		}
	})
}
