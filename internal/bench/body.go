package bench

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
)

var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// withBody lends use a request's body, which it must not keep.
func withBody(w http.ResponseWriter, request *http.Request, use func(body []byte) error) (ok bool) {
	body := bodyBuffers.Get().(*bytes.Buffer)
	defer bodyBuffers.Put(body)
	body.Reset()
	_, err := body.ReadFrom(http.MaxBytesReader(w, request.Body, maxBatchBytes))
	if err == nil {
		err = use(body.Bytes())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}

func decodeRequest[T any](w http.ResponseWriter, request *http.Request) (decoded T, ok bool) {
	ok = withBody(w, request, func(body []byte) error { return json.Unmarshal(body, &decoded) })
	return decoded, ok
}

func answer(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
