package bench

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// showProgress draws a bar on a terminal until stop is called. It polls done,
// so that the work itself pays nothing for it.
func showProgress(label string, total int64, done func() int64) (stop func()) {
	if total <= 0 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(30),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(250 * time.Millisecond); ; {
			select {
			case <-ticks:
				_ = bar.Set64(min(done(), total))
			case <-stopping:
				_ = bar.Finish()
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
