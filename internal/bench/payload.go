package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// payload is an event's type and all of its data after the stamp.
type payload struct {
	eventType string
	tail      []byte
	unrouted  bool // the fleet's endpoints do not take its type
}

var eventTypes = []string{
	"order.created", "order.paid", "order.shipped", "order.refunded", "invoice.created",
	"invoice.payment_failed", "customer.created", "customer.updated", "subscription.renewed", "dispute.opened",
}

// newPayloads generates payloads whose sizes cover the range log-uniformly.
// They are the same in every run, so that runs can be compared.
func newPayloads(sizes SizeRange) []payload {
	const memoryBudget = 32 << 20
	payloads := make([]payload, min(256, memoryBudget/sizes.at(0.75)))
	fake := faker{rand.New(rand.NewPCG(1, 2))}
	for i := range payloads {
		size := sizes.at(float64(i) / float64(len(payloads)-1))
		payloads[i] = payload{eventType: eventTypes[i%len(eventTypes)], tail: fake.tail(size - stampWidth)}
	}
	return payloads
}

// faker writes JSON like a commerce platform's: repeated keys around random
// ids, prose and numbers. Its spacing, escapes and trailing zeros would not
// survive a server that re-encodes data.
type faker struct{ *rand.Rand }

// tail ends the stamp's string and fills the object to exactly size bytes.
func (f faker) tail(size int) []byte {
	const opening, noteKey, closing = `", "items":[`, `],"note":"`, `"}`
	tail := append(make([]byte, 0, size), opening...)
	room := func() int { return size - len(tail) - len(noteKey) - len(closing) }
	for separator, misfits := "", 0; misfits < 8; {
		if item := separator + f.item(); len(item) <= room() {
			tail, separator = append(tail, item...), ","
		} else {
			misfits++
		}
	}
	note := f.prose(room())[:room()]
	return append(tail, noteKey+note+closing...)
}

func (f faker) item() string {
	switch f.IntN(5) {
	case 0:
		return fmt.Sprintf(`{"id":"cus_%s","object":"customer","name":"%s","email":"%s@example.com",`+
			`"address":{"line1":"%d %s street","city":"%s","postal_code":"%05d"},"delinquent":false,"metadata":{}}`,
			f.id(14), f.prose(2), f.word(), f.IntN(900), f.word(), f.pick(cities), f.IntN(100_000))
	case 1:
		return fmt.Sprintf(`{"id":"ch_%s","object":"charge","amount":%d,"currency":"%s","status":"%s","created_at":"%s",`+
			`"receipt_url":"https://pay.example.com/receipts?id=%s&v=2","failure_code":null,"metadata":{}}`,
			f.id(14), f.IntN(500_000), f.pick(currencies), f.pick(statuses), f.timestamp(), f.id(12))
	default:
		return fmt.Sprintf(`{"id":"li_%s","object":"line_item","description":"%s","quantity":%d,`+
			`"price":{"unit_amount":%d.%d0,"currency":"%s","tax_behavior":"exclusive"},"discounts":[],`+
			`"taxable":%t,"requires_shipping":true,"status":"%s","created_at":"%s","metadata":{}}`,
			f.id(14), f.prose(2+f.IntN(4)), 1+f.IntN(9), f.IntN(400), f.IntN(10), f.pick(currencies),
			f.IntN(2) == 0, f.pick(statuses), f.timestamp())
	}
}

var (
	cities     = []string{"Lisbon", "Zürich", `S\u00e3o Paulo`, "東京", "Nairobi", "Toronto", "Kraków"}
	currencies = []string{"usd", "eur", "gbp", "jpy"}
	statuses   = []string{"succeeded", "pending", "fulfilled", "cancelled"}
	words      = strings.Fields(`annual basic blue bundle cable canvas ceramic classic compact cotton credit
		delivery desk early express extra filter garden gift green harbour kettle lamp large leather linen
		market medium monthly mountain notebook organic outdoor pack plan premium refill river seat service
		small spring standard steel storage studio support team travel upgrade walnut warranty winter wireless`)
)

func (f faker) pick(choices []string) string { return choices[f.IntN(len(choices))] }

func (f faker) word() string { return f.pick(words) }

func (f faker) prose(count int) string {
	chosen := make([]string, count)
	for i := range chosen {
		chosen[i] = f.word()
	}
	return strings.Join(chosen, " ")
}

func (f faker) id(length int) string {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	id := make([]byte, length)
	for i := range id {
		id[i] = alphabet[f.IntN(len(alphabet))]
	}
	return string(id)
}

func (f faker) timestamp() string {
	return fmt.Sprintf("2027-01-%02dT%02d:%02d:%02dZ", 1+f.IntN(28), f.IntN(24), f.IntN(60), f.IntN(60))
}
