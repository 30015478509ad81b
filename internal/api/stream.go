package api

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	heartbeatEvery = 15 * time.Second
	// streamPatience is how long a reader may take nothing before it is cut off.
	streamPatience = 30 * time.Second
)

// EventStream is a reply that its handler has written itself, as server-sent events.
type EventStream string

func (a *api) streamEvents(c *call) (EventStream, error) {
	// A browser that reconnects repeats the URL, so the header is the later position.
	query := manage.EventQuery{Account: c.text("account"), After: cmp.Or(c.request.Header.Get("Last-Event-ID"), c.text("after"))}
	query.Type = c.text("type")
	stream, err := c.session.OpenStream(c, query)
	if err != nil {
		return "", err
	}
	defer stream.Close()

	header, control := c.writer.Header(), http.NewResponseController(c.writer)
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no")
	// A body that was promised and never comes must still run out of time.
	if c.request.ContentLength == 0 {
		_ = control.SetReadDeadline(time.Time{})
	}
	// A reader that takes nothing must not hold up the server's stop.
	stream.OnStop(func() { _ = control.SetWriteDeadline(time.Now().Add(time.Second)) })
	c.answered = true
	// An id alone is no event, but a reader that breaks off before its first one resumes from it.
	out := []byte("id: " + webhook.KindEvent.Format(stream.Position()) + "\n\n")
	for written := time.Now(); ; {
		if len(out) == 0 && time.Since(written) >= heartbeatEvery {
			out = append(out, ":\n\n"...)
		}
		if len(out) > 0 {
			written = time.Now()
			_ = control.SetWriteDeadline(written.Add(streamPatience))
			if _, err := c.writer.Write(out); err != nil || control.Flush() != nil {
				return "", nil
			}
			_ = control.SetWriteDeadline(time.Time{})
		}
		events, err := stream.Next(c, heartbeatEvery)
		out = nil
		for i := 0; err == nil && i < len(events); i++ {
			out, err = appendServerEvent(out, events[i])
		}
		if err != nil {
			return "", nil // the reader reconnects, and then hears what is wrong
		}
	}
}

var lineEnds = strings.NewReplacer("\r\n", "\ndata: ", "\r", "\ndata: ", "\n", "\ndata: ")

// appendServerEvent keeps the data's line breaks, which the format can only give back as "\n".
func appendServerEvent(out []byte, e *webhook.Event) ([]byte, error) {
	view := eventOf(e)
	text, err := view.appendJSON(nil)
	if bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		text = []byte(lineEnds.Replace(string(text)))
	}
	return append(append(append(out, "id: "+view.ID+"\ndata: "...), text...), "\n\n"...), err
}
