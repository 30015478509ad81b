package bench

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/doorbellhq/doorbell/signature"
)

// noAnswer stands in for a status when the receiver hangs.
const noAnswer = 0

// receive books one request and returns the status to answer with. It calls
// header only to verify, since building one allocates.
func (f *fleet) receive(path, body []byte, header func() http.Header) (status int) {
	now := clock()
	if f.hanging.Load() {
		return noAnswer
	}
	ep := f.endpointAt(path)
	s, rest, stamped := findStamp(body)
	if f.silent || ep == nil || !stamped || s.account != ep.account.index {
		f.invalid.Add(1)
		return http.StatusBadRequest
	}
	if f.verify && (!f.intact(s, rest) || !ep.signed(header(), body)) {
		f.invalid.Add(1) // and accepted: waiting for a retry would tell nothing more
	}
	delivery := s.delivery + ep.slot
	status = http.StatusNoContent
	if f.rejects(delivery) {
		status = http.StatusInternalServerError
	} else {
		f.arrive(delivery, s.sent, now)
	}
	if f.failEvery > 0 && delivery%f.failEvery == 0 {
		status = http.StatusInternalServerError
	}
	if delay := f.delay.Load(); delay > 0 {
		f.open.Add(1)
		time.Sleep(time.Duration(delay))
		f.open.Add(-1)
	}
	return status
}

func (f *fleet) endpointAt(path []byte) *endpoint {
	index, err := strconv.Atoi(string(bytes.TrimPrefix(path, []byte(hooksPath))))
	if err != nil || index < 0 || index >= len(f.endpoints) {
		return nil
	}
	return f.endpoints[index]
}

// rejects fails a delivery at most once: its second retry is minutes away.
func (f *fleet) rejects(delivery uint32) bool {
	return f.errorRate > 0 && f.failing.Load() && rand.Float64() < f.errorRate && f.rejected.add(delivery)
}

// intact reports whether what follows the stamp is what was published.
func (f *fleet) intact(s stamp, rest []byte) bool {
	return int(s.payload) < len(f.payloads) && bytes.HasPrefix(rest, f.payloads[s.payload].tail)
}

func (ep *endpoint) signed(header http.Header, body []byte) bool {
	secret := ep.secret.Load()
	return secret != nil && signature.Verify(header, body, *secret) == nil
}
