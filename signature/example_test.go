package signature_test

import (
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/doorbellhq/doorbell/signature"
)

func ExampleVerify() {
	secret, err := signature.ParseSecret("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	if err != nil {
		log.Fatal(err)
	}

	// The sender signs the id, the time and the body.
	body, now := []byte(`{"type":"order.paid"}`), time.Now()
	header := http.Header{}
	header.Set(signature.HeaderID, "evt_1")
	header.Set(signature.HeaderTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(signature.HeaderSignature, secret.Sign("evt_1", now, body))

	// The receiver passes r.Header and the bytes of r.Body.
	fmt.Println(signature.Verify(header, body, secret))
	fmt.Println(signature.Verify(header, []byte(`{"type":"order.refunded"}`), secret))
	// Output:
	// <nil>
	// no signature matches: check the secret, and that the body is the bytes received
}
