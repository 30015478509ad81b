package cli

import (
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/pagetest"
)

func TestTheReferenceOfSettings(t *testing.T) {
	page := "# Settings\n\nThese are the flags of `doorbell serve`. Each is also a variable: `--allow-cidr` is `DOORBELL_ALLOW_CIDR`. " +
		"Add `_FILE` to a variable's name to\nread its value from a file. Lists take commas, and durations are Go's, plus `d` for days.\n\n| Flag | Default | |\n|---|---|---|\n"
	for _, command := range newParser(t.Context(), &commands{}).Model.Children {
		for _, flag := range command.Flags {
			if command.Name != "serve" || flag.Hidden {
				continue
			}
			if want := "DOORBELL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); len(flag.Envs) != 1 || flag.Envs[0] != want {
				t.Errorf("--%s has the variables %q, want %s", flag.Name, flag.Envs, want)
			}
			name, preset := strings.TrimSpace("--"+flag.Name+" "+flag.PlaceHolder), flag.Default
			if preset != "" {
				preset = "`" + preset + "`"
			}
			page += pagetest.Row("`"+name+"`", preset, flag.Help)
		}
	}
	pagetest.Want(t, "settings.md", page)
}
