package api

import (
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// appender writes its own JSON. Events need to, since an encoder would
// reformat their data.
type appender interface {
	appendJSON([]byte) ([]byte, error)
}

// appendJSON turns bytes that are not UTF-8, such as a receiver's reply may hold, into U+FFFD.
func appendJSON[T any](out []byte, value T) ([]byte, error) {
	if own, ok := any(value).(appender); ok {
		return own.appendJSON(out)
	}
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if out == nil {
		return text, err
	}
	return append(out, text...), err
}

func writeJSON[T any](w http.ResponseWriter, status int, contentType string, value T) error {
	body, err := appendJSON(make([]byte, 0, 256), value)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = []string{contentType}, []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone needs no answer
	return nil
}

// Problem is an RFC 9457 problem document.
type Problem struct {
	Type   string       `json:"type"`
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Code   webhook.Code `json:"code" doc:"Stable, for programs."`
	Field  string       `json:"field,omitzero" doc:"The field or parameter at fault."`
	Detail string       `json:"detail"`
}

var failureLog = rate.Sometimes{Interval: time.Second}

// problemOf keeps the cause of any error that is not a refusal for the log.
func problemOf(request *http.Request, err error) *Problem {
	refusal, ok := errors.AsType[*webhook.Error](store.RefuseIfFull(err))
	if !ok {
		if request.Context().Err() == nil {
			failureLog.Do(func() { slog.Error("a call failed", "call", request.Pattern, "error", err) })
		}
		refusal = &webhook.Error{Code: webhook.CodeUnavailable, Detail: "the database is not available; a change may or may not have been stored"}
	}
	status := refusal.Code.Status()
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: refusal.Code, Field: refusal.Field, Detail: refusal.Error()}
}

func writeProblem(w http.ResponseWriter, request *http.Request, err error) {
	problem := problemOf(request, err)
	switch problem.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	_ = writeJSON(w, problem.Status, "application/problem+json", problem) // it holds only text
}
