package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/filter"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func run(t *testing.T, text, data string) (matched, decoded bool, err error) {
	t.Helper()
	f, err := filter.Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	tree := webhook.DecodeData([]byte(data))
	matched, err = f.Match(&filter.Input{Type: "order.paid", Channels: []string{"eu"}, Data: func() any { decoded = true; return tree }})
	return matched, decoded, err
}

func TestRefusalsSayWhereAndWhy(t *testing.T) {
	for text, want := range map[string]string{
		"data.total >":                     "line 1, column 13",
		"data.a == 1 &&\n  dta.b == 2":     "line 2, column 3: undeclared reference to 'dta'",
		"type == 3":                        "line 1, column 6",
		"type in type":                     "line 1, column 6",
		"type":                             "must be true or false",
		`type.matches("(")`:                "line 1, column 14",
		`type.matches(data.pattern)`:       "must be a quoted string",
		`type.matches("a{900}")`:           "too large",
		`data.a.exists(type, type == "x")`: "another name",
		"data.a.all(x, data.a.all(y, data.a.all(z, x == z)))":      "too costly",
		strings.Repeat(" ", filter.MaxLength) + "true":             "the limit is 2000",
		strings.Repeat("(", 99) + "true" + strings.Repeat(")", 99): "recursion",
	} {
		if _, err := filter.Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v; want %q", text, err, want)
		}
	}
}

func TestMatching(t *testing.T) {
	const data = `{"id":9007199254740993,"big":18446744073709551615,"total":10.5,"count":3,"tags":["a","b"],"same":["a","b"],"note":null,"z":1,"z":2,"items":[{"sku":"x"}]}`
	for text, want := range map[string]bool{
		`data.id == 9007199254740993`:                              true,
		`data.id == 9007199254740992`:                              false,
		`data.big == 18446744073709551615u`:                        true,
		`data.big == 18446744073709551614u`:                        false,
		`data.total > 10 && data.count < 3.5 && data.count == 3.0`: true,
		`"b" in data.tags && "eu" in channels && "id" in data`:     true,
		`data.tags == data.same && data.tags != []`:                true,
		`data.note == null && data.z == 2`:                         true,
		`has(data.absent) || data.?absent.orValue(0) > 0`:          false,
		`data.items.exists(i, i.sku in ["x", "y"])`:                true,
		`data.items.map(i, i.sku) == ["x"]`:                        true,
		`type.matches("^order\\.") && type(data.count) == int`:     true,
	} {
		if got, _, err := run(t, text, data); got != want || err != nil {
			t.Errorf("%s: %t, %v", text, got, err)
		}
	}
}

func TestAFilterThatFailsDoesNotMatch(t *testing.T) {
	for text, want := range map[string]string{`data.absent > 1`: "no such key: absent", `data.text > 1`: "no such overload", `data.text`: "not true or false", `1 in data.absent`: "no such key"} {
		if got, _, err := run(t, text, `{"text":"a"}`); got || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %t, %v; want %q", text, got, err, want)
		}
	}
}

func TestDataIsDecodedOnlyWhenRead(t *testing.T) {
	for text, want := range map[string]bool{`"eu" in channels`: false, `type == "other" && data.a == 1`: false, `type == "order.paid" && data.a == 1`: true} {
		if _, decoded, err := run(t, text, `{"a":1}`); decoded != want || err != nil {
			t.Errorf("%s: decoded: %t, %v", text, decoded, err)
		}
	}
}

func TestCostIsBoundedWhateverTheEvent(t *testing.T) {
	zeros := func(n int) string { return "[0" + strings.Repeat(",0", n-1) + "]" }
	data := fmt.Sprintf(`{"some":%s,"many":%s,"text":%q}`, zeros(100), zeros(20_000), strings.Repeat("a", 500_000))
	for _, text := range []string{
		`data.many.all(x, x == 0)`,
		`data.some.all(x, data == data)`,
		`data.some.all(x, !(1 in data.many))`,
		`data.some.all(x, size(data.text) > 0)`,
		`[data.text]` + strings.Repeat(`.map(x, x + x)`, 4) + `.size() > 0`,
		`[data.some]` + strings.Repeat(`.map(x, [x,x,x,x,x,x,x,x])`, 9) + `.all(x, x == x)`,
	} {
		if got, _, err := run(t, text, data); got || err == nil || !strings.Contains(err.Error(), "cost limit") {
			t.Errorf("%s: %t, %v", text, got, err)
		}
	}
	if got, _, err := run(t, `data.text.startsWith("a") && data.text != "" && 0 in data.many && size(data.many) > 1`, data); !got || err != nil {
		t.Errorf("a plain filter on a large event: %t, %v", got, err)
	}
}
