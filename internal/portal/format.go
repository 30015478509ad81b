package portal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/rawjson"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxIndented bounds the JSON that is laid out. Longer text is shown as it came.
const maxIndented = 128 << 10

func templateFuncs(prefix string) template.FuncMap {
	return template.FuncMap{
		"asset":      func(name string) string { return prefix + "/assets/" + name + "?" + assetVersion() },
		"portal":     func(path string) string { return prefix + "/portal" + path },
		"events":     describeEvents,
		"trigger":    func(t webhook.Trigger) string { return triggers[t] },
		"jobKind":    func(k webhook.JobKind) string { return jobKinds[k] },
		"typeBadge":  func(status string) badge { return typeBadges[status] },
		"utc":        func(t time.Time) string { return t.UTC().Format(webhook.TimeLayout) },
		"utcText":    func(t time.Time) string { return t.UTC().Format("Jan 2, 15:04:05 UTC") },
		"number":     humanize.Comma,
		"duration":   roundDuration,
		"sentence":   sentence,
		"join":       strings.Join,
		"escapePath": url.PathEscape,
		"eventID":    webhook.KindEvent.Format,
		"endpointID": webhook.KindEndpoint.Format,
		"jobID":      webhook.KindJob.Format,
		"keyID":      webhook.KindKey.Format,
		"address":    func(ep *webhook.Endpoint) string { return webhook.MaskedURL(ep.Target) },
		"tokens":     tokens,
		"excerpt":    excerpt,
		"why":        why,
		"badgeOf":    deliveryBadge,
		"outcome":    outcomeOf,
	}
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if text == "" {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func roundDuration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 2*webhook.Day:
		return fmt.Sprintf("%.0f h", d.Hours())
	default:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	}
}

// excerpt returns the start of a body as text that a page can hold.
func excerpt(body []byte) string {
	text := strings.ToValidUTF8(string(body[:min(len(body), webhook.MaxResponseBody)]), "\uFFFD")
	if len(body) > webhook.MaxResponseBody {
		text += " …"
	}
	return text
}

// token is a piece of JSON, with the class that colours it.
type token struct{ Class, Text string }

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(:)?|[^"\s,\[\]{}]+`)

// tooLongToIndent counts the depth too, since every line grows with it.
func tooLongToIndent(data []byte) bool {
	if len(data) > maxIndented {
		return true
	}
	_, depth := rawjson.Measure(data)
	return len(data)*depth > 16*maxIndented
}

// tokens indents JSON. It moves only the space between tokens, so no number or string changes.
func tokens(data []byte) (all []token) {
	var indented bytes.Buffer
	if tooLongToIndent(data) || json.Indent(&indented, data, "", "  ") != nil || indented.Len() > 8*maxIndented {
		return []token{{"", string(data)}}
	}
	text, done := indented.String(), 0
	if len(text) > maxIndented/4 {
		return []token{{"", text}}
	}
	for _, at := range jsonToken.FindAllStringSubmatchIndex(text, -1) {
		class := "literal"
		if at[2] >= 0 {
			class, at[1] = "name", at[2]
		} else if text[at[0]] == '"' {
			class = "string"
		}
		all, done = append(all, token{"", text[done:at[0]]}, token{class, text[at[0]:at[1]]}), at[1]
	}
	return append(all, token{"", text[done:]})
}
