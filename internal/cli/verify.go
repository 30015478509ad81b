package cli

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strings"

	"golang.org/x/term"
)

type verifyCommand struct {
	Body       string `arg:"" optional:"" help:"A file with the request's body, byte for byte. The default is standard input."`
	Secret     string `help:"The endpoint's secret (whsec_…) or public key (whpk_…)." required:"" env:"DOORBELL_WEBHOOK_SECRET"`
	ID         string `help:"The webhook-id header."`
	Timestamp  string `help:"The webhook-timestamp header."`
	Signature  string `help:"The webhook-signature header, or the signature that your own code computed."`
	Headers    string `help:"A file that has those headers, as lines or JSON." placeholder:"FILE"`
	IgnoreTime bool   `help:"Accept any timestamp, as for a request that was saved earlier."`
	JSON       bool   `help:"Print JSON."`
}

func (*verifyCommand) Help() string {
	return `It checks a Standard Webhooks signature, and needs no server. It exits with 1 if a receiver would refuse the request.

Examples:

  doorbell verify body.json --secret whsec_… --headers headers.txt
  doorbell verify body.json --secret whsec_… --id evt_01JH… --timestamp 1798880400 --signature 'v1,…' --ignore-time`
}

var headerLine = regexp.MustCompile(`(?i)webhook-(id|timestamp|signature)["']?[ \t]*:[ \t]*\[?\s*["']?([^"'\r\n]*)`)

func (c *verifyCommand) request() (r signedRequest, err error) {
	headers := map[string]string{}
	if c.Headers != "" {
		text, err := readArgument("@" + c.Headers)
		if err != nil {
			return r, err
		}
		for _, match := range headerLine.FindAllStringSubmatch(string(text), -1) {
			headers[strings.ToLower(match[1])] = match[2]
		}
	}
	header := func(given, name string) string { return strings.TrimSpace(cmp.Or(given, headers[name])) }
	r = signedRequest{id: header(c.ID, "id"), timestamp: header(c.Timestamp, "timestamp"), signatures: header(c.Signature, "signature")}
	if c.Body == "" && term.IsTerminal(int(os.Stdin.Fd())) {
		return r, usageError("give the file that holds the body, or pipe it in")
	}
	file, err := openInput(c.Body)
	if err != nil {
		return r, err
	}
	defer file.Close()
	r.body, err = readAtMost(file)
	return r, err
}

func (c *verifyCommand) Run() error {
	request, err := c.request()
	if err != nil {
		return err
	}
	found := diagnose(request, strings.TrimSpace(c.Secret), c.IgnoreTime)
	if c.JSON {
		err = printLine(found)
	} else {
		say("%s", found.Detail)
	}
	if err == nil && !found.Valid {
		return errors.New("the request does not verify: " + found.Reason)
	}
	return err
}
