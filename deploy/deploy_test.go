// Package deploy_test holds the files here, and the pages about them, against the real program.
package deploy_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	rulesFile    = "prometheus/alerts.yml"
	testsFile    = "prometheus/alerts_test.yml"
	runbooksPage = "https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md"
)

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

type group struct {
	Name  string
	Rules []rule
}

type ruleFile struct{ Groups []group }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// find returns what the pattern's group matches, sorted and each once. It must match.
func find(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func within(t *testing.T, names, known []string, complaint string) {
	t.Helper()
	for _, name := range names {
		if !slices.Contains(known, name) {
			t.Errorf("%s %s", name, complaint)
		}
	}
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not on the PATH; Debian has it in the package prometheus")
	}
	run(t, "promtool", args...)
}

func alerts(t *testing.T) (all []rule) {
	var file ruleFile
	check(t, yaml.Unmarshal([]byte(read(t, rulesFile)), &file))
	for _, g := range file.Groups {
		all = append(all, g.Rules...)
	}
	return all
}

// panels returns the dashboard's queries, as rules.
func panels(t *testing.T) (all []rule) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr string }
		}
	}
	check(t, json.Unmarshal([]byte(read(t, "grafana/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			all = append(all, rule{Alert: "Panel", Expr: strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	if len(all) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return all
}

func TestAlertsPassTheirTests(t *testing.T) {
	t.Parallel()
	within(t, find(t, `alert: (\w+)`, read(t, rulesFile)), find(t, `alertname: (\w+)\s+exp_alerts:\s+-`, read(t, testsFile)), "fires in no test")
	promtool(t, "test", "rules", testsFile)
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	text, err := yaml.Marshal(ruleFile{[]group{{"dashboard", panels(t)}}})
	check(t, err)
	file := filepath.Join(t.TempDir(), "panels.yml")
	check(t, os.WriteFile(file, text, 0o600))
	promtool(t, "check", "rules", "--lint=none", file)
}

func TestAlertsAndRunbooksMatch(t *testing.T) {
	t.Parallel()
	var names []string
	for _, alert := range alerts(t) {
		names = append(names, alert.Alert)
		if link, want := alert.Annotations["runbook_url"], runbooksPage+"#"+strings.ToLower(alert.Alert); link != want {
			t.Errorf("%s links to %q, want %q", alert.Alert, link, want)
		}
	}
	headings := find(t, `(?m)^#+ (Doorbell\w+)$`, read(t, "../docs/runbooks.md"))
	within(t, names, headings, "has no runbook")
	within(t, headings, names, "is no alert")
}

func TestNamesExist(t *testing.T) {
	t.Parallel()
	doorbell := filepath.Join(t.TempDir(), "doorbell")
	run(t, "go", "build", "-o", doorbell, "../cmd/doorbell")

	t.Run("settings", func(t *testing.T) {
		var files string
		check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
			// Packaging runs other programs, with flags of their own.
			if err == nil && !entry.IsDir() && path != ".env" && filepath.Ext(path) != ".go" && path != "dist" && filepath.Dir(path) != "debian" {
				files += read(t, path)
			}
			return err
		}))
		files = regexp.MustCompile(`(?m)^COPY .*`).ReplaceAllString(files, "") // whose flags are Docker's
		const setting = `(--[a-z][a-z-]+|DOORBELL_[A-Z_]+)`
		within(t, find(t, setting, files), find(t, setting, run(t, doorbell, "serve", "--help")), "is no setting of doorbell serve")
	})

	t.Run("metrics", func(t *testing.T) {
		scraped := scrapeTroubledServer(t, doorbell)
		var queries string
		for _, r := range append(alerts(t), panels(t)...) {
			queries += r.Expr + "\n"
		}
		within(t, find(t, `\b((?:doorbell|process|go)_\w+)`, queries), find(t, `(?m)^(\w+)`, scraped), "is queried, but not exported")
		const label = `\b((?:code|outcome|attempt)="\w+")`
		within(t, find(t, label, queries), find(t, label, scraped), "is queried, but not exported")

		exported := find(t, `# TYPE (doorbell_\w+)`, scraped)
		documented := find(t, "`(doorbell_\\w+)`", read(t, "../docs/monitoring.md"))
		within(t, exported, documented, "is not in monitoring.md")
		within(t, documented, exported, "is in monitoring.md, but not exported")
	})
}
