package cli

import (
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

type logging struct {
	LogFormat string     `help:"text is key=value lines, laid out for reading on a terminal; json is an object a line." enum:"text,json" default:"text" env:"DOORBELL_LOG_FORMAT"`
	LogLevel  slog.Level `help:"The least that is logged: info, warn or error." default:"info" env:"DOORBELL_LOG_LEVEL"`
}

func (l *logging) startLogging() {
	options := &slog.HandlerOptions{Level: l.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if l.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	} else if term.IsTerminal(int(os.Stderr.Fd())) {
		handler = tint.NewTextHandler(os.Stderr, &tint.Options{Level: l.LogLevel, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != ""})
	}
	slog.SetDefault(slog.New(handler))
	log.SetOutput(io.Discard) // net/http's client logs what receivers send it
}
