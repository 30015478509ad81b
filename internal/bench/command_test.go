package bench

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestRunsDeliverAllThatWasAcknowledged(t *testing.T) {
	for flags, want := range map[string][]metric{
		"--scenario=mix":                       {deliveryRate, ratioToRelay, diskPerEvent},
		"--rate=200 --latency=10ms":            {eventRate, latencyP50, latencyP99},
		"--batch=5 --idempotency-keys":         {ratioToRelay},
		"--size=200B-1MiB --no-baseline":       {deliveryRate},
		"--tls=http1 --no-baseline":            {deliveryRate},
		"--tls=http2 --no-baseline":            {deliveryRate},
		"--hang=0.2 --rate=100":                {hangingCount},
		"--scenario=hanging --rate=100":        {hangingCount, latencyP99},
		"--scenario=sudden-hang --tls=http2":   {hangingCount},
		"--scenario=import --scale=0.0015":     {importPublished, importDelivered},
		"--scenario=connections --scale=0.002": {openRequests},
		"--scenario=idle-endpoints":            {ratioToPlain},
	} {
		t.Run(flags, func(t *testing.T) {
			report := mustMeasure(t, smallBench(t, append(strings.Fields(flags), "--verify")...))
			if err := report.brokenPromises(); err != nil {
				t.Error(err)
			}
			got := report.Results[0].Figures
			if got[deliveryCount] == 0 || got[repeatedCount] != 0 || got[refusedCount] != 0 {
				t.Errorf("want deliveries, none repeated or refused: %v", got)
			}
			for _, m := range want {
				if _, ok := got[m]; !ok {
					t.Errorf("%s is missing from %v", m.key, got)
				}
			}
		})
	}
}

func TestIdleServerIsWeighedAndLeavesNothingBehind(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	got := mustMeasure(t, smallBench(t, "--scenario=idle")).Results[0].Figures
	_, canWeigh := readUsage(os.Getpid())
	if _, weighed := got[idleMemory]; weighed != canWeigh || got[timeToReady] == 0 {
		t.Errorf("got %v", got)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestServerThatCannotStartIsQuoted(t *testing.T) {
	_, err := smallBench(t, "--serve-flag=--no-such-flag").measure(t.Context())
	if err == nil || !strings.Contains(err.Error(), "--no-such-flag") {
		t.Fatalf("got %v", err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flags, want := range map[string]string{
		"--size=2MiB":                     "--size",
		"--size=3KB-1KB":                  "smaller size first",
		"--endpoint-fields=[]":            "JSON object",
		"--batch=100 --size=1MiB":         "16 MiB",
		"--hang=1":                        "--hang",
		"--keep=dir":                      "--scenario lists",
		"--scenario=features --rate=5":    "--rate",
		"--scenario=nodes":                "--database",
		"--scenario=soak --duration=1m":   "--retention",
		"--long-transaction":              "--scenario soak",
		"--key=k":                         "--url and --key",
		"--url=ftp://127.0.0.1:1 --key=k": "--url must be",
		"--database=mysql://x":            "postgres://",
	} {
		command, err := parseFlags(strings.Fields(flags)...)
		if err == nil {
			_, err = command.measure(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want it to mention %q", flags, err, want)
		}
	}
}

func TestChildGetsNoDoorbellSettings(t *testing.T) {
	got := withoutSettings([]string{"DOORBELL_DATABASE=real", "GOGC=200", "DOORBELL_OUTBOX_FILE=real"})
	if !slices.Equal(got, []string{"GOGC=200"}) {
		t.Errorf("got %v", got)
	}
}

func TestReportLeavesOutWhatWasNotMeasured(t *testing.T) {
	r := newReport("mix", []result{{Name: "doorbell", Figures: figures{deliveryRate: 14000.4, lostCount: 0}}})
	var table, encoded bytes.Buffer
	if err := r.writeTable(&table); err != nil {
		t.Fatal(err)
	}
	if text := table.String(); !strings.Contains(text, "14,000\n") || !strings.Contains(text, "lost") || strings.Contains(text, "RSS") {
		t.Errorf("got\n%s", text)
	}
	if err := json.NewEncoder(&encoded).Encode(r); err != nil {
		t.Fatal(err)
	}
	if want := `"figures":{"deliveries_per_second":14000,"lost":0}`; !strings.Contains(encoded.String(), want) {
		t.Errorf("got %s", &encoded)
	}
}
