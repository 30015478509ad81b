package portal

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// chartHeight is in the SVG's own units, in which each step is one wide.
const chartHeight = 100

// period is a range that a chart can be switched to.
type period struct {
	Name, Label string
	stats.Range
	Current bool
}

var (
	tenMinutes = period{Name: "live", Label: "10 minutes", Range: stats.Range{Step: 10 * time.Second, Steps: 60}}
	oneHour    = period{Name: "hour", Label: "Hour", Range: stats.Range{Step: time.Minute, Steps: 60}}
	oneDay     = period{Name: "day", Label: "Day", Range: stats.Range{Step: time.Hour, Steps: 24}}
	oneWeek    = period{Name: "week", Label: "Week", Range: stats.Range{Step: webhook.Day / 8, Steps: 56}}
)

// pickPeriod marks the period that the query names, or else the first.
func (v *visit) pickPeriod(periods ...period) ([]period, stats.Range) {
	current := max(slices.IndexFunc(periods, func(p period) bool { return p.Name == v.text("range") }), 0)
	periods[current].Current = true
	return periods, periods[current].Range
}

// chart is bars, of up to two stacked values each.
type chart struct {
	Title, Summary string
	Tone           string
	Stacked        bool
	Lower, Upper   string // SVG paths
	Steps          []chartStep
	Top, Middle    string // the scale
	From           time.Time
}

type chartStep struct {
	Start time.Time
	Text  string
}

func newChart(title string, points []stats.Point, value func(stats.Point) (lower, upper float64), label func(float64) string) chart {
	c, top := chart{Title: title, Tone: "brand", From: points[0].Start}, 0.0
	for _, p := range points {
		lower, upper := value(p)
		top = max(top, lower+upper)
	}
	top = roundUp(top)
	c.Top, c.Middle = label(top), label(top/2)
	var lowers, uppers strings.Builder
	for i, p := range points {
		lower, upper := value(p)
		base := bar(&lowers, i, chartHeight, lower/top)
		bar(&uppers, i, base, upper/top)
		c.Steps = append(c.Steps, chartStep{p.Start, label(lower)})
	}
	c.Lower, c.Upper = lowers.String(), uppers.String()
	return c
}

// bar draws upwards from base, and returns where it ends. Anything above zero shows.
func bar(path *strings.Builder, step int, base, share float64) float64 {
	if share == 0 {
		return base
	}
	height := max(share*chartHeight, 1.5)
	fmt.Fprintf(path, "M%d.15 %.1fv-%.1fh.7v%.1[3]fz", step, base, height)
	return base - height
}

// roundUp returns a top for the scale whose half is round too.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(max(value, 2))))
	for _, multiple := range []float64{1, 2, 4, 6, 8} {
		if multiple*unit >= max(value, 2) {
			return multiple * unit
		}
	}
	return 10 * unit
}

func countLabel(n float64) string {
	if n < 10_000 {
		return humanize.Comma(int64(n))
	}
	scaled, prefix := humanize.ComputeSI(n)
	return strconv.FormatFloat(math.Round(scaled*10)/10, 'f', -1, 64) + prefix
}

func total(points []stats.Point) (sum stats.Point) {
	for _, p := range points {
		sum.Add(p.Rollup)
	}
	return sum
}

func meanDuration(p stats.Point) time.Duration {
	return p.Duration / time.Duration(max(p.Succeeded+p.Failed, 1))
}

func attemptsChart(points []stats.Point) chart {
	c := newChart("Attempts", points, func(p stats.Point) (float64, float64) { return float64(p.Succeeded), float64(p.Failed) }, countLabel)
	text := func(p stats.Point) string {
		return humanize.Comma(p.Succeeded) + " succeeded, " + humanize.Comma(p.Failed) + " failed"
	}
	for i, p := range points {
		c.Steps[i].Text = text(p)
	}
	c.Tone, c.Stacked, c.Summary = good, true, text(total(points))
	return c
}

func latencyChart(points []stats.Point) chart {
	c := newChart("Response time", points, func(p stats.Point) (float64, float64) { return meanDuration(p).Seconds() * 1000, 0 },
		func(ms float64) string {
			return strings.Replace(roundDuration(time.Duration(ms*float64(time.Millisecond))), ".0 ", " ", 1)
		})
	c.Summary = roundDuration(meanDuration(total(points))) + " on average"
	return c
}

// countChart shows one of the installation's counts. summary takes their sum, or their peak.
func countChart(title, summary string, points []stats.Point, count func(stats.Point) int64) chart {
	c := newChart(title, points, func(p stats.Point) (float64, float64) { return float64(count(p)), 0 }, countLabel)
	c.Summary = fmt.Sprintf(summary, humanize.Comma(count(total(points))))
	return c
}
