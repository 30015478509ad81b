package portal

import (
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// snippet verifies a delivery in one language.
type snippet struct{ Language, Code string }

// snippetsFor returns none for a scheme that the platform has described itself.
func snippetsFor(ep *webhook.Endpoint) (snippets []snippet) {
	if ep.Signature.Scheme() != nil {
		return nil
	}
	kind := "standard"
	if ep.Signature.Name == webhook.SignatureEd25519 {
		kind = "ed25519"
	}
	for _, language := range []struct{ name, extension string }{{"Node", "js"}, {"Python", "py"}, {"Go", "go"}} {
		code, _ := files.ReadFile("snippets/" + kind + "." + language.extension + ".txt") // it is embedded
		snippets = append(snippets, snippet{language.name, string(code)})
	}
	return snippets
}
