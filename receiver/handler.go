package receiver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/doorbellhq/doorbell/signature"
)

// DefaultMaxBody fits the largest delivery: 1 MiB of data, and its envelope.
const DefaultMaxBody = 1<<20 + 64<<10

// Handler verifies deliveries and passes them on. [NewHandler] makes one. It answers:
//
//	204  accepted
//	400  the body broke off
//	401  no signature matches, or the timestamp is more than five minutes off
//	405  not a POST
//	413  the body is over MaxBody
//	422  signed, but not in the format "snapshot" or "thin"
//	503  accept failed, so the sender must try again
type Handler struct {
	// MaxBody is in bytes. It starts as [DefaultMaxBody].
	MaxBody int64
	// AcceptTests passes test events on. Without it they are only verified and
	// answered, so that a sample order is never shipped.
	AcceptTests bool

	accept     func(context.Context, Message) error
	secrets    []signature.Secret
	publicKeys []signature.PublicKey
}

// NewHandler returns a handler that calls accept, usually [Inbox.Store], with each
// delivery that one of the keys verifies. A key is an endpoint's secret ("whsec_…")
// or its ed25519 public key ("whpk_…"). During a rotation, give the old and the new.
func NewHandler(accept func(context.Context, Message) error, keys ...string) (*Handler, error) {
	if accept == nil || len(keys) == 0 {
		return nil, errors.New("receiver: a handler needs a function to call, and a secret or public key")
	}
	h := &Handler{MaxBody: DefaultMaxBody, accept: accept}
	for i, key := range keys {
		if err := h.trust(strings.TrimSpace(key)); err != nil {
			return nil, fmt.Errorf("receiver: key %d: %w", i+1, err)
		}
	}
	return h, nil
}

func (h *Handler) trust(text string) error {
	if strings.HasPrefix(text, "whpk_") {
		key, err := signature.ParsePublicKey(text)
		h.publicKeys = append(h.publicKeys, key)
		return err
	}
	secret, err := signature.ParseSecret(text)
	h.secrets = append(h.secrets, secret)
	return err
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, err := h.receive(w, r); err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h *Handler) receive(w http.ResponseWriter, r *http.Request) (status int, err error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, errors.New("webhooks come by POST")
	}
	// The buffer grows with what arrives, not with what a stranger announces.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.MaxBody))
	if err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes", h.MaxBody)
		}
		return http.StatusBadRequest, errors.New("the body broke off")
	}
	if err := h.verify(r.Header, body); err != nil {
		return http.StatusUnauthorized, err
	}
	m, err := parseDelivery(r.Header.Get(signature.HeaderID), body)
	if err != nil {
		return http.StatusUnprocessableEntity, err
	}
	if m.Test && !h.AcceptTests {
		return 0, nil
	}
	if err := h.accept(r.Context(), m); err != nil {
		// The sender keeps replies, so the cause goes to the log alone.
		slog.ErrorContext(r.Context(), "receiver: a delivery was not accepted", "id", m.ID, "error", err)
		return http.StatusServiceUnavailable, errors.New("the event could not be stored; try again")
	}
	return 0, nil
}

func (h *Handler) verify(header http.Header, body []byte) error {
	err := signature.Verify(header, body, h.secrets...)
	if err != nil && len(h.publicKeys) > 0 {
		return signature.VerifyEd25519(header, body, h.publicKeys...)
	}
	return err
}
