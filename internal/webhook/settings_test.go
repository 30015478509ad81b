package webhook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func patched(text string, current Settings) (Settings, error) {
	var patch Patch
	if err := Decode([]byte(text), &patch); err != nil {
		return current, err
	}
	next, err := Apply(patch, current, DefaultSettings())
	if err == nil {
		err = next.Validate()
	}
	return next, err
}

func TestSettingsAtTheirLimits(t *testing.T) {
	array := func(count int, item string) string {
		return "[" + strings.Join(slices.Repeat([]string{item}, count), ",") + "]"
	}
	pairs := func(count int) string {
		var all []string
		for i := range count {
			all = append(all, fmt.Sprintf(`"%d":""`, i))
		}
		return "{" + strings.Join(all, ",") + "}"
	}
	text := func(size int) string { return `"` + strings.Repeat("x", size) + `"` }
	for _, c := range []struct{ field, within, beyond string }{
		{"timeout", `"1s"`, `"999ms"`}, {"timeout", `"30s"`, `"30.001s"`},
		{"max_concurrency", "1", "0"}, {"max_concurrency", "10000", "10001"},
		{"rate_limit", "0.001", "0.0009"}, {"rate_limit", "1000000", "1000001"},
		{"retry_schedule", `["1ns"]`, `["0s"]`}, {"retry_schedule", `["6d","24h"]`, `["6d","24h1s"]`},
		{"retry_schedule", array(50, `"1s"`), array(51, `"1s"`)}, {"retry_schedule", `["7d"]`, `["1s","2562047h47m16s"]`},
		{"enabled_events", `["a"]`, `[]`}, {"enabled_events", array(500, `"a"`), array(501, `"a"`)},
		{"description", text(2000), text(2001)}, {"description", `"a\r\n\tb"`, `"a\u001bb"`},
		{"metadata", pairs(50), pairs(51)}, {"metadata", "{" + text(255) + `:""}`, "{" + text(256) + `:""}`},
	} {
		if _, err := patched(fmt.Sprintf("{%q:%s}", c.field, c.within), DefaultSettings()); err != nil {
			t.Errorf("%.40s: %v", c.within, err)
		}
		_, err := patched(fmt.Sprintf("{%q:%s}", c.field, c.beyond), DefaultSettings())
		if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Field != c.field {
			t.Errorf("%s of %.40s: got %v", c.field, c.beyond, err)
		}
	}
}

func TestAPatchChangesOnlyItsFields(t *testing.T) {
	choices := map[string][]string{
		"enabled_events": {`["a"]`, `["b.*","c"]`}, "description": {`""`, `"d"`}, "metadata": {`{"a":"1"}`, `{"b":"2"}`, `{}`}, "status": {`"paused"`},
		"timeout": {`"2s"`}, "retry_schedule": {`[]`, `["1s","1h"]`}, "max_concurrency": {"3"}, "rate_limit": {"0.5"}, "ordering": {`"key"`},
	}
	defaults, err := fieldsOf(DefaultSettings())
	if err != nil {
		t.Fatal(err)
	}
	r, settings, want := seeded(), DefaultSettings(), maps.Clone(defaults)
	for range 500 {
		var members []string
		for _, field := range slices.Sorted(maps.Keys(choices)) {
			switch value := choices[field][r.IntN(len(choices[field]))]; r.IntN(5) {
			case 0:
				members, want[field] = append(members, fmt.Sprintf("%q:%s", field, value)), []byte(value)
			case 1:
				members, want[field] = append(members, fmt.Sprintf("%q:null", field)), defaults[field]
			}
		}
		patch := "{" + strings.Join(members, ",") + "}"
		if settings, err = patched(patch, settings); err != nil {
			t.Fatalf("%s: %v", patch, err)
		}
		got, _ := fieldsOf(settings)
		for field := range choices {
			if string(got[field]) != string(want[field]) {
				t.Fatalf("after %s, %s is %s, want %s", patch, field, got[field], want[field])
			}
		}
	}
}
