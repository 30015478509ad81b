package portal

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// How a field is typed in.
const (
	textField     = "text"
	longField     = "long"
	listField     = "list" // separated by commas
	numberField   = "number"
	choiceField   = "choice"
	checkboxField = "checkbox"
	headersField  = "headers"
	secretField   = "password"
)

const (
	ownScheme = "custom"
	noRetries = "none"
)

// field is one control of the endpoint form. Its name is the API's, with a dot for what is nested.
type field struct {
	Name, Label, Kind, Help, Example string
	Choices                          []string
	// When shows the field only while another has a value, as in "auth.type=basic".
	When         string
	Value, Fault string
}

type fieldGroup struct {
	Title  string
	Fields []field
}

func basicFields() []field {
	return []field{
		{Name: "url", Label: "URL", Kind: textField, Example: "https://example.com/webhooks", Help: "Events are sent here as POST requests. Answer with any 2xx status."},
		{Name: "description", Label: "Description", Kind: textField, Example: "What this endpoint is for"},
	}
}

func advancedFields() []fieldGroup {
	return []fieldGroup{
		{"Narrow the events", []field{
			{Name: "channels", Label: "Channels", Kind: listField, Help: "Only events published to one of these. Separate them with commas."},
			{Name: "filter", Label: "Filter", Kind: longField, Example: `data.amount > 100 && data.currency == "EUR"`, Help: "A CEL expression over type, data and channels."},
		}},
		{"Payload", []field{
			{Name: "format", Label: "Format", Kind: choiceField, Choices: []string{"snapshot", "thin", "raw", "cloudevents"}, Help: "Snapshot is the whole event; thin has only the fields that you name; raw is the data alone."},
			{Name: "thin_fields", Label: "Thin fields", Kind: listField, Example: "id, customer.email", When: "format=thin"},
			{Name: "api_version", Label: "API version", Kind: textField, Help: "Keeps payloads in this version's shape. Leave it empty for the newest."},
			{Name: "signature", Label: "Signature", Kind: choiceField, Choices: []string{"standard", "ed25519", "stripe", "github", "shopify"}},
		}},
		{"Authentication", []field{
			{Name: "headers", Label: "Extra headers", Kind: headersField, Example: "X-Api-Key: …", Help: "One to a line. Saved values are not shown again."},
			{Name: "auth.type", Label: "Method", Kind: choiceField, Choices: []string{"", "basic", "bearer", "oauth2"}},
			{Name: "auth.username", Label: "User name", Kind: textField, When: "auth.type=basic"},
			{Name: "auth.password", Label: "Password", Kind: secretField, When: "auth.type=basic"},
			{Name: "auth.token", Label: "Token", Kind: secretField, When: "auth.type=bearer"},
			{Name: "auth.token_url", Label: "Token URL", Kind: textField, When: "auth.type=oauth2"},
			{Name: "auth.client_id", Label: "Client ID", Kind: textField, When: "auth.type=oauth2"},
			{Name: "auth.client_secret", Label: "Client secret", Kind: secretField, When: "auth.type=oauth2"},
			{Name: "auth.scopes", Label: "Scopes", Kind: listField, When: "auth.type=oauth2"},
			{Name: "auth.audience", Label: "Audience", Kind: textField, When: "auth.type=oauth2"},
		}},
		{"TLS", []field{
			{Name: "tls.ca", Label: "Private certificate authority", Kind: longField, Example: "-----BEGIN CERTIFICATE-----"},
			{Name: "tls.client_cert", Label: "Client certificate", Kind: longField, Example: "-----BEGIN CERTIFICATE-----"},
			{Name: "tls.client_key", Label: "Client key", Kind: longField, Example: "-----BEGIN PRIVATE KEY-----"},
		}},
		{"Delivery", []field{
			{Name: "timeout", Label: "Timeout", Kind: textField, Example: "15s", Help: "From 1s to 30s."},
			{Name: "retry_schedule", Label: "Retry schedule", Kind: listField, Example: "5s, 5m, 30m, 2h", Help: `The gaps between attempts. Leave it empty for the default, or write "none".`},
			{Name: "max_concurrency", Label: "Most requests at once", Kind: numberField},
			{Name: "rate_limit", Label: "Most requests a second", Kind: numberField, Example: "No limit"},
			{Name: "ordering", Label: "Ordering", Kind: choiceField, Choices: []string{"none", "key", "endpoint"}, Help: "Send one at a time, in order: for each ordering key, or for the whole endpoint."},
			{Name: "handshake", Label: "Ask the URL for its consent first (CloudEvents handshake)", Kind: checkboxField},
		}},
	}
}

// show fills the field from settings in JSON.
func (f *field) show(settings jsontext.Value) {
	for name := range strings.SplitSeq(f.Name, ".") {
		var members webhook.Patch
		_ = json.Unmarshal(settings, &members) // what is not there stays empty
		settings = members[name]
	}
	var list []string
	var headers map[string]string
	switch {
	case settings == nil || string(settings) == "false":
	case f.Kind == headersField && json.Unmarshal(settings, &headers) == nil:
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			f.Value += name + ": " + headers[name] + "\n"
		}
	case f.Kind == listField && json.Unmarshal(settings, &list) == nil:
		if f.Value = strings.Join(list, ", "); f.Name == "retry_schedule" && len(list) == 0 {
			f.Value = noRetries
		}
	case settings.Kind() == '{':
		f.Value, f.Choices = ownScheme, append(f.Choices, ownScheme)
	case json.Unmarshal(settings, &f.Value) != nil:
		f.Value = string(settings)
	}
}

// encode returns the field's value as JSON, and null for an empty one.
func (f *field) encode() (jsontext.Value, error) {
	switch {
	case f.Kind == checkboxField:
		return json.Marshal(f.Value != "")
	case f.Value == "":
		return jsontext.Value("null"), nil
	case f.Kind == numberField:
		number, err := strconv.ParseFloat(f.Value, 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, webhook.Invalid(f.Name, "must be a number")
		}
		return json.Marshal(number)
	case f.Name == "retry_schedule" && strings.EqualFold(f.Value, noRetries):
		return jsontext.Value("[]"), nil
	case f.Kind == listField:
		return encodeText(f.Name, splitList(f.Value))
	case f.Kind == headersField:
		headers := map[string]string{}
		for line := range strings.Lines(f.Value) {
			name, value, ok := strings.Cut(strings.TrimSpace(line), ":")
			if _, twice := headers[strings.TrimSpace(name)]; twice || !ok && name != "" {
				return nil, webhook.Invalid(f.Name, `must have each header once, on a line such as "Name: value"`)
			} else if ok {
				headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
			}
		}
		return encodeText(f.Name, headers)
	default:
		return encodeText(f.Name, f.Value)
	}
}

func encodeText[T string | []string | map[string]string](name string, value T) (jsontext.Value, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, webhook.Invalid(name, "is not valid UTF-8")
	}
	return text, nil
}

func splitList(text string) (items []string) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
