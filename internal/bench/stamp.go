package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"time"
)

// Every payload opens with a stamp of fixed width, so that a receiver learns
// what it got without parsing JSON or looking anything up.
const (
	stampPrefix = `{"bench":"`
	stampBytes  = 18
	stampWidth  = len(stampPrefix) + 2*stampBytes
)

type stamp struct {
	delivery uint32        // the number of the event's first delivery; the others follow it
	account  uint32        // index in the fleet
	payload  uint16        // index in the fleet's payloads
	sent     time.Duration // by clock
}

func (s stamp) appendTo(dst []byte) []byte {
	var raw [stampBytes]byte
	binary.BigEndian.PutUint32(raw[0:], s.delivery)
	binary.BigEndian.PutUint32(raw[4:], s.account)
	binary.BigEndian.PutUint16(raw[8:], s.payload)
	binary.BigEndian.PutUint64(raw[10:], uint64(s.sent))
	return hex.AppendEncode(append(dst, stampPrefix...), raw[:])
}

// findStamp returns the first stamp in body, and all that follows it.
func findStamp(body []byte) (s stamp, rest []byte, found bool) {
	_, text, _ := bytes.Cut(body, []byte(stampPrefix))
	if len(text) < 2*stampBytes {
		return stamp{}, nil, false
	}
	var raw [stampBytes]byte
	if _, err := hex.Decode(raw[:], text[:2*stampBytes]); err != nil {
		return stamp{}, nil, false
	}
	return stamp{
		delivery: binary.BigEndian.Uint32(raw[0:]),
		account:  binary.BigEndian.Uint32(raw[4:]),
		payload:  binary.BigEndian.Uint16(raw[8:]),
		sent:     time.Duration(binary.BigEndian.Uint64(raw[10:])),
	}, text[2*stampBytes:], true
}
