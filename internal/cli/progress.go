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

// unknownTotal draws a spinner in place of the bar.
const unknownTotal = -1

func (p *progress) start(label string, total int64, more ...progressbar.Option) {
	if total != 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		p.bar = progressbar.NewOptions64(total, append(more, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label),
			progressbar.OptionSetWidth(30), progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))...)
	}
}

func (p *progress) startBytes(label string, total int64) {
	p.start(label, total, progressbar.OptionShowBytes(true))
}

func (p *progress) step() { p.add(1) }

func (p *progress) add(n int64) {
	if p.bar != nil {
		_ = p.bar.Add64(n) // it fails only past its total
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
