package receiver_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/receiver"
	"github.com/doorbellhq/doorbell/signature"
)

type signer interface {
	Sign(id string, at time.Time, body []byte) string
}

func newSecret() signature.Secret {
	secret, _ := signature.ParseSecret(signature.NewSecret())
	return secret
}

func envelope(id, rest string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"type":"order.paid","account":"a","created_at":"2027-01-02T09:00:00.000Z",%s}`, id, rest)
}

func delivery(key signer, id string, age time.Duration, body []byte) *http.Request {
	r, at := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)), time.Now().Add(-age)
	r.Header.Set(signature.HeaderID, id)
	r.Header.Set(signature.HeaderTimestamp, fmt.Sprint(at.Unix()))
	r.Header.Set(signature.HeaderSignature, key.Sign(id, at, body))
	return r
}

func TestHandlerAnswers(t *testing.T) {
	old, current, private := newSecret(), newSecret(), signature.NewPrivateKey()
	const data = `{"a":1.10 ,"data": "\\\"}"}`
	var accepted string
	h, err := receiver.NewHandler(func(_ context.Context, m receiver.Message) error {
		if m.ID == "unlucky" {
			return errors.New("password")
		}
		accepted = string(m.Data)
		return nil
	}, old.Text(), current.Text()+"\r\n", " "+private.Public().String())
	check(t, err)
	body := envelope("e", `"data":`+data)
	tampered := delivery(current, "e", 0, envelope("e", `"data":1`))
	tampered.Header = delivery(current, "e", 0, body).Header
	for name, c := range map[string]struct {
		request  *http.Request
		status   int
		accepted string
	}{
		"old secret":  {delivery(old, "e", 4*time.Minute, body), 204, data},
		"new secret":  {delivery(current, "e", 0, body), 204, data},
		"ed25519":     {delivery(private, "e", 0, body), 204, data},
		"more fields": {delivery(current, "e", 0, envelope("e", `"data":`+data+`,"z":{}`)), 204, data},
		"other data":  {delivery(current, "e", 0, envelope("e", `"x":{"a":1,"data":[]},"data":`+data)), 204, data},
		"cut short":   {delivery(current, "e", 0, envelope("e", `"data":["\`)), 422, ""},
		"null":        {delivery(current, "e", 0, envelope("e", `"data":null`)), 204, "null"},
		"test":        {delivery(current, "e", 0, envelope("e", `"test":true,"data":1`)), 204, ""},
		"stranger":    {delivery(newSecret(), "e", 0, body), 401, ""},
		"other key":   {delivery(signature.NewPrivateKey(), "e", 0, body), 401, ""},
		"tampered":    {tampered, 401, ""},
		"stale":       {delivery(current, "e", 6*time.Minute, body), 401, ""},
		"early":       {delivery(private, "e", -6*time.Minute, body), 401, ""},
		"unsigned":    {httptest.NewRequest(http.MethodPost, "/", nil), 401, ""},
		"get":         {httptest.NewRequest(http.MethodGet, "/", nil), 405, ""},
		"large":       {delivery(current, "e", 0, make([]byte, receiver.DefaultMaxBody+1)), 413, ""},
		"raw":         {delivery(current, "e", 0, []byte(data)), 422, ""},
		"raw, nested": {delivery(current, "other", 0, body), 422, ""},
		"not stored":  {delivery(current, "unlucky", 0, envelope("unlucky", `"data":1`)), 503, ""},
	} {
		accepted = ""
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, c.request); w.Code != c.status || accepted != c.accepted || strings.Contains(w.Body.String(), "password") {
			t.Errorf("%s: %d %s, accepted %q", name, w.Code, w.Body, accepted)
		}
	}
}

func TestAHandlerNeedsSoundKeys(t *testing.T) {
	for _, keys := range [][]string{nil, {""}, {"whpk_AAAA"}, {signature.NewPrivateKey().Text()}, {signature.NewSecret(), "hunter2"}} {
		if _, err := receiver.NewHandler(ignore, keys...); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", keys, err)
		}
	}
}

func ignore(context.Context, receiver.Message) error { return nil }
