package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
)

// Code names a kind of refusal. Clients may rely on it.
type Code string

// The codes.
const (
	CodeMalformed           Code = "malformed_json"
	CodeInvalid             Code = "invalid_field"
	CodeMissing             Code = "missing_field"
	CodeUnknownField        Code = "unknown_field"
	CodeSchema              Code = "schema_violation"
	CodeTooLarge            Code = "too_large"
	CodeLimit               Code = "limit_reached"
	CodeURLRefused          Code = "url_refused"
	CodeUnauthorized        Code = "unauthorized"
	CodeForbidden           Code = "forbidden"
	CodeNotFound            Code = "not_found"
	CodeMethod              Code = "method_not_allowed"
	CodeGone                Code = "gone"
	CodeConflict            Code = "conflict"
	CodeIdempotencyConflict Code = "idempotency_conflict"
	CodeRateLimited         Code = "rate_limited"
	CodeOverloaded          Code = "overloaded"
	CodeDiskFull            Code = "disk_full"
	CodeUnavailable         Code = "unavailable"
)

var statuses = map[Code]int{
	CodeMalformed:           http.StatusBadRequest,
	CodeUnauthorized:        http.StatusUnauthorized,
	CodeForbidden:           http.StatusForbidden,
	CodeNotFound:            http.StatusNotFound,
	CodeMethod:              http.StatusMethodNotAllowed,
	CodeGone:                http.StatusGone,
	CodeConflict:            http.StatusConflict,
	CodeIdempotencyConflict: http.StatusConflict,
	CodeTooLarge:            http.StatusRequestEntityTooLarge,
	CodeRateLimited:         http.StatusTooManyRequests,
	CodeOverloaded:          http.StatusServiceUnavailable,
	CodeDiskFull:            http.StatusServiceUnavailable,
	CodeUnavailable:         http.StatusServiceUnavailable,
}

// Status returns the HTTP status of a refusal.
func (c Code) Status() int { return cmp.Or(statuses[c], http.StatusUnprocessableEntity) }

// Error is a refusal whose text is fit to show to the caller.
type Error struct {
	Code   Code
	Field  string // the input at fault, if one is
	Detail string
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Detail
	}
	return e.Field + ": " + e.Detail
}

// Refuse returns an [Error].
func Refuse(code Code, field, format string, args ...any) error {
	return &Error{Code: code, Field: field, Detail: fmt.Sprintf(format, args...)}
}

// Invalid refuses a field's value.
func Invalid(field, format string, args ...any) error {
	return Refuse(CodeInvalid, field, format, args...)
}

// Missing refuses input that lacks a required field.
func Missing(field string) error { return Refuse(CodeMissing, field, "is required") }

// NotFound says that there is no such thing, or that it is another account's.
func NotFound(thing string) error { return Refuse(CodeNotFound, "", "no such %s", thing) }

// HasCode reports whether err is a refusal with this code.
func HasCode(err error, code Code) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}
