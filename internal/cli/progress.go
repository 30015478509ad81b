package cli

import (
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar that is drawn only on a terminal. Its zero value draws nothing.
type progress struct{ bar *progressbar.ProgressBar }

func (p *progress) start(label string, total int64) {
	if total > 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label),
			progressbar.OptionSetWidth(30), progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
}

func (p *progress) step() {
	if p.bar != nil {
		_ = p.bar.Add(1) // it fails only past its total
	}
}

// clear frees the line for other text, until the next step.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// counted writes "1 event" or "1,200 events".
func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
