package bench

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	minPayloadSize = 100 // room for the stamp
	maxPayloadSize = webhook.MaxData
)

// SizeRange is a size in bytes ("3KB") or a range of them ("200B-1MiB").
type SizeRange struct{ Min, Max int }

// UnmarshalText parses a flag's value.
func (r *SizeRange) UnmarshalText(text []byte) (err error) {
	low, high, isRange := strings.Cut(string(text), "-")
	if !isRange {
		high = low
	}
	if r.Min, err = parseSize(low); err != nil {
		return err
	}
	if r.Max, err = parseSize(high); err != nil {
		return err
	}
	if r.Min > r.Max {
		return fmt.Errorf("%q must name the smaller size first", text)
	}
	return nil
}

func parseSize(text string) (int, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < minPayloadSize || size > maxPayloadSize {
		return 0, fmt.Errorf("%q is not a size between %dB and 1MiB", text, minPayloadSize)
	}
	return int(size), nil
}

// at returns the size at a position from 0 to 1 on a logarithmic scale.
func (r SizeRange) at(position float64) int {
	return int(math.Round(float64(r.Min) * math.Pow(float64(r.Max)/float64(r.Min), position)))
}
