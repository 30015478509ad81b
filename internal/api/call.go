package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const defaultMaxBody = 256 << 10

// call is one request. Its getters keep their first error in err, for the
// handler to check once.
type call struct {
	context.Context
	api      *api
	route    *route
	writer   http.ResponseWriter
	request  *http.Request
	session  *manage.Session
	query    url.Values
	status   int
	answered bool                // the handler has written the reply itself
	budget   *semaphore.Weighted // for bodies
	held     int64               // of it
	err      error
}

// param is a query parameter.
type param struct {
	name, doc string
	kind      string   // as in JSON Schema; empty is "string"
	choices   []string // empty for any
}

func (c *call) parseQuery() (err error) {
	if c.request.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return webhook.Invalid("", "the query string is malformed: %v", err)
	}
	for name, given := range c.query {
		i := slices.IndexFunc(c.route.params, func(p param) bool { return p.name == name })
		switch {
		case i < 0:
			return webhook.Refuse(webhook.CodeUnknownField, name[:min(len(name), 100)], "is not a known query parameter")
		case len(given) > 1:
			return webhook.Invalid(name, "is given twice")
		case given[0] == "" && name != "cursor":
			// An unset variable must not widen a call to everything.
			return webhook.Invalid(name, "is empty; give a value, or leave it out")
		case len(c.route.params[i].choices) > 0 && !slices.Contains(c.route.params[i].choices, given[0]):
			return webhook.Invalid(name, "must be one of %q", c.route.params[i].choices)
		}
		if err := webhook.CheckText(name, given[0], 1024); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *call) id() string { return c.request.PathValue("id") }

func (c *call) text(name string) string { return c.query.Get(name) }

// flag returns nil if the parameter is not given.
func (c *call) flag(name string) *bool {
	if !c.query.Has(name) {
		return nil
	}
	value, err := strconv.ParseBool(c.text(name))
	if err != nil {
		c.fail(webhook.Invalid(name, "must be true or false"))
	}
	return &value
}

func (c *call) isSet(name string) bool {
	value := c.flag(name)
	return value != nil && *value
}

func (c *call) time(name string) time.Time {
	if !c.query.Has(name) {
		return time.Time{}
	}
	t, err := webhook.ParseTime(c.text(name))
	if err != nil {
		c.fail(webhook.Invalid(name, "%v", err))
	}
	return t
}

func (c *call) duration(name string) time.Duration {
	var d webhook.Duration
	if err := d.UnmarshalText([]byte(cmp.Or(c.text(name), "0"))); err != nil {
		c.fail(webhook.Invalid(name, "%v", err))
	}
	return d.Std()
}

// body reads the request's body, whatever its Content-Type says: curl -d sends a form's.
func (c *call) body() ([]byte, error) {
	limit, length := cmp.Or(c.route.maxBody, defaultMaxBody), c.request.ContentLength
	if length > limit {
		return nil, c.route.tooLarge()
	}
	need := length
	if length < 0 {
		need = limit
	}
	if c.budget = cmp.Or(c.session.BodyBudget(), c.api.bodies); !c.budget.TryAcquire(need) {
		return nil, webhook.Refuse(webhook.CodeOverloaded, "", "too many requests are being read; try again shortly")
	}
	c.held = need

	var body []byte
	var err error
	if length >= 0 {
		body = make([]byte, length)
		_, err = io.ReadFull(c.request.Body, body)
	} else {
		body, err = io.ReadAll(http.MaxBytesReader(c.writer, c.request.Body, limit))
		c.budget.Release(c.held - int64(len(body)))
		c.held = int64(len(body))
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, c.route.tooLarge()
	}
	if err != nil {
		return nil, webhook.Refuse(webhook.CodeMalformed, "", "the request's body did not arrive whole")
	}
	return body, nil
}

func (r *route) tooLarge() error {
	if r.overLimit != nil {
		return r.overLimit
	}
	return webhook.Refuse(webhook.CodeTooLarge, "", "the request is larger than %d bytes", cmp.Or(r.maxBody, defaultMaxBody))
}

func (c *call) releaseBody() {
	if c.held > 0 {
		c.budget.Release(c.held)
	}
}

// decode reads the request's JSON.
func decode[T any](c *call) (value T) {
	body, err := c.body()
	if err == nil && (!c.route.optionalBody || len(bytes.TrimSpace(body)) > 0) {
		err = webhook.Decode(body, &value)
	}
	c.fail(err)
	return value
}
