// Package rawjson steps over JSON that has been validated before, several times
// faster than a decoder, which would validate it again. It needs only the standard library.
package rawjson

import (
	"bytes"
	"encoding/json"
)

// Measure returns the length of the object, array or string that text starts
// with, and how deeply it nests. The length is 0 for any other or unfinished value.
func Measure(text []byte) (size, depth int) {
	for i, open := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i)
		case '{', '[':
			open++
			depth = max(depth, open)
		case '}', ']':
			open--
		default:
			if open == 0 {
				return 0, 0
			}
		}
		if open == 0 && i < len(text) {
			return i + 1, depth
		}
	}
	return 0, depth
}

// stringEnd returns the index of the quote that closes the one at start, or else the text's length.
func stringEnd(text []byte, start int) int {
	if end := start + 1 + bytes.IndexByte(text[start+1:], '"'); end > start && text[end-1] != '\\' {
		return end
	}
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return len(text)
}

// How deep the data of events lies in what the server writes.
const (
	InEvent = 1
	InPage  = 3
)

const placeholder = "{}"

// Lifted is the data that [Lift] took out, in order. It shares the text's bytes.
type Lifted [][]byte

// Lift returns what is left to decode of text without the data of its events.
func Lift(text []byte, depth int) (rest []byte, lifted Lifted) {
	const name = `"data":`
	done := 0
	for i, open := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			open++
		case '}', ']':
			open--
		case '"':
			start, size := i+len(name), 0
			if open == depth && bytes.HasPrefix(text[i:], []byte(name)) {
				size, _ = Measure(text[start:])
			}
			if size == 0 {
				i = stringEnd(text, i)
				continue
			}
			rest = append(append(rest, text[done:start]...), placeholder...)
			done = start + size
			i, lifted = done-1, append(lifted, text[start:done:done])
		}
	}
	return append(rest, text[done:]...), lifted
}

// Restore returns an event's data, given what was decoded in its place. Call it for each event, in order.
func (l *Lifted) Restore(decoded json.RawMessage) json.RawMessage {
	if len(*l) > 0 && string(decoded) == placeholder {
		decoded, *l = (*l)[0], (*l)[1:]
	}
	return decoded
}
