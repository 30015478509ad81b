package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// metric is something that a trial can measure.
type metric struct {
	key, label string
	decimals   int
}

// metrics lists them all, in the order of the report.
var metrics []metric

func newMetric(key, label string, decimals int) metric {
	metrics = append(metrics, metric{key, label, decimals})
	return metrics[len(metrics)-1]
}

var (
	eventRate       = newMetric("events_per_second", "events/s", 0)
	deliveryRate    = newMetric("deliveries_per_second", "deliveries/s", 0)
	ratioToRelay    = newMetric("ratio_to_relay", "ratio to the relay", 2)
	ratioToPlain    = newMetric("ratio_to_no_idle_endpoints", "ratio to no idle endpoints", 2)
	eventRatio      = newMetric("events_ratio", "ratio of events/s", 2)
	deliveryRatio   = newMetric("deliveries_ratio", "ratio of deliveries/s", 2)
	openStreams     = newMetric("open_streams", "streams open", 0)
	latencyP50      = newMetric("p50_ms", "publish to arrival, p50 (ms)", 2)
	latencyP99      = newMetric("p99_ms", "publish to arrival, p99 (ms)", 2)
	importPublished = newMetric("import_published_seconds", "import published in (s)", 1)
	importDelivered = newMetric("import_delivered_seconds", "import delivered in (s)", 1)
	replayed        = newMetric("replayed_seconds", "replay delivered in (s)", 1)
	urgentLatency   = newMetric("high_priority_ms", "high-priority event took (ms)", 1)
	urgentPassed    = newMetric("high_priority_passed", "deliveries that it passed", 0)
	openRequests    = newMetric("open_requests", "requests open at once", 0)
	memoryPerOpen   = newMetric("rss_kib_per_open_request", "RSS for each (KiB)", 1)
	timeToReady     = newMetric("ready_ms", "ready in (ms)", 0)
	fillTime        = newMetric("fill_seconds", "filled in (s)", 1)
	listsTimed      = newMetric("lists_timed", "queries timed", 0)
	listsRefused    = newMetric("lists_refused", "combinations that the API does not take", 0)
	slowestList     = newMetric("slowest_list_ms", "slowest median (ms)", 1)
	pagesTimed      = newMetric("pages_timed", "web pages timed", 0)
	slowestPage     = newMetric("slowest_page_ms", "slowest median of a web page (ms)", 1)
	eventCount      = newMetric("events", "events acknowledged", 0)
	deliveryCount   = newMetric("deliveries", "deliveries", 0)
	lostCount       = newMetric("lost", "lost", 0)
	repeatedCount   = newMetric("repeated", "repeated", 0)
	invalidCount    = newMetric("invalid", "failed verification", 0)
	hangingCount    = newMetric("waiting_on_hanging", "left waiting on hanging endpoints", 0)
	refusedCount    = newMetric("refused", "refused publishes", 0)
	idleMemory      = newMetric("idle_rss_mib", "RSS while idle (MiB)", 1)
	idleCPU         = newMetric("idle_cpu_percent", "CPU while idle (% of a core)", 2)
	peakMemory      = newMetric("peak_rss_mib", "peak RSS (MiB)", 1)
	busyCPU         = newMetric("cpu_percent", "CPU (% of a core)", 0)
	databaseCPU     = newMetric("database_cpu_us_per_event", "database CPU per event (µs)", 0)
	storeGrowth     = newMetric("store_ratio", "store's size, last stretch to first", 2)
	memoryGrowth    = newMetric("rss_ratio", "RSS, last stretch to first", 2)
	latencyGrowth   = newMetric("p99_ratio", "p99, last stretch to first", 2)
	diskPerEvent    = newMetric("disk_bytes_per_event", "disk per event (bytes)", 0)
)

func (m metric) round(value float64) float64 {
	scale := math.Pow10(m.decimals)
	return math.Round(value*scale) / scale
}

// figures holds what was measured, and nothing for what could not be.
type figures map[metric]float64

// MarshalJSON names each figure by its key.
func (f figures) MarshalJSON() ([]byte, error) {
	byKey := map[string]float64{}
	for m, value := range f {
		byKey[m.key] = m.round(value)
	}
	return json.Marshal(byKey)
}

// result is one trial's column in the report.
type result struct {
	Name    string  `json:"name"`
	Figures figures `json:"figures"`
	// Baseline names the trial that its ratios are to.
	Baseline string       `json:"baseline,omitempty"`
	Lists    []listTiming `json:"lists,omitempty"`
	Pages    []listTiming `json:"pages,omitempty"`
	Series   []point      `json:"series,omitempty"`
}

// compareWith records the ratio of one of two trials' rates.
func (r *result) compareWith(baseline result, rate, ratio metric) {
	if base := baseline.Figures[rate]; base > 0 {
		r.Baseline, r.Figures[ratio] = baseline.Name, r.Figures[rate]/base
	}
}

type report struct {
	Scenario string   `json:"scenario"`
	Platform string   `json:"platform"`
	CPUs     int      `json:"cpus"`
	Results  []result `json:"results"`
}

func newReport(scenario string, results []result) report {
	return report{scenario, runtime.GOOS + "/" + runtime.GOARCH, runtime.NumCPU(), results}
}

func (r report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r report) writeTable(w io.Writer) error {
	heading := fmt.Sprintf("%s, on %s with %d CPUs", r.Scenario, r.Platform, r.CPUs)
	baselines, compared := "compared with", false
	for _, result := range r.Results {
		heading += "\t" + result.Name
		baselines += "\t" + cmp.Or(result.Baseline, "-")
		compared = compared || result.Baseline != ""
	}
	rows := []string{heading}
	if compared {
		rows = append(rows, baselines)
	}
	for _, m := range metrics {
		if row, measured := r.row(m); measured {
			rows = append(rows, row)
		}
	}
	for _, result := range r.Results {
		rows = slices.Concat(rows, listRows("first page of", result.Lists), listRows("web page", result.Pages), seriesRows(result.Series))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(rows, "\n"))
	return errors.Join(err, table.Flush())
}

func (r report) row(m metric) (row string, measured bool) {
	row = m.label
	for _, result := range r.Results {
		cell := "-"
		if value, ok := result.Figures[m]; ok {
			cell, measured = humanize.Commaf(m.round(value)), true
		}
		row += "\t" + cell
	}
	return row, measured
}

// brokenPromises returns an error if a delivery was lost or was not what
// was sent, or if a list or a page failed.
func (r report) brokenPromises() (err error) {
	for _, result := range r.Results {
		if lost := result.Figures[lostCount]; lost > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %.0f acknowledged deliveries never arrived", result.Name, lost))
		}
		if invalid := result.Figures[invalidCount]; invalid > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %.0f deliveries failed verification", result.Name, invalid))
		}
		for _, list := range slices.Concat(result.Lists, result.Pages) {
			if list.Error != "" {
				err = errors.Join(err, fmt.Errorf("%s: %s", list.Path, list.Error))
			}
		}
	}
	return err
}
