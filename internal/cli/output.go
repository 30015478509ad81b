package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/doorbellhq/doorbell/client"
)

// plain writes out the characters that would command a terminal, or reorder a line. JSON stays valid.
func plain(text string) string { return plainBut(text, "") }

func plainBut(text, kept string) string {
	var out strings.Builder
	text, done := strings.ToValidUTF8(text, "\uFFFD"), 0
	for i, r := range text {
		if (r < ' ' || r > '~') && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(kept, r) {
			fmt.Fprintf(&out, `%s\u%04x`, text[done:i], r)
			done = i + utf8.RuneLen(r)
		}
	}
	return out.String() + text[done:]
}

// say prints a line of the result.
func say(format string, args ...any) { fmt.Println(plain(fmt.Sprintf(format, args...))) }

// note prints a line that is no part of the result.
func note(format string, args ...any) { fmt.Fprintln(os.Stderr, plain(fmt.Sprintf(format, args...))) }

// printLine prints a value as one line of JSON.
func printLine[T any](value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(plainBut(text.String(), "\n"))
	return err
}

// tableRows is how many rows are held back to align their columns.
const tableRows = 1000

// table aligns rows until it is flushed.
type table struct {
	*tabwriter.Writer
	out *bufio.Writer // or each cell and each gap would be a system call
}

func newTable() table {
	out := bufio.NewWriter(os.Stdout)
	return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (t table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(plain(cell), "-")
	}
	fmt.Fprintln(t, strings.Join(shown, "\t"))
}

// printFields prints names and values, given in turn, but for the empty ones.
func printFields(pairs ...string) {
	fields := newTable()
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fields.row(pairs[i], pairs[i+1])
		}
	}
	fields.Flush()
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// limited holds the flag of a list.
type limited struct {
	Limit uint `help:"The most to show; 0 for all." default:"50"`
}

// paging asks for one more than the limit, to see whether there are more.
func (l limited) paging() client.Paging {
	return client.Paging{PageSize: int(min(cmp.Or(l.Limit, 999), 999)) + 1}
}

func printList[T any](asJSON bool, limit limited, items iter.Seq2[*T, error], header []string, cells func(*T) []string) error {
	rows, shown := newTable(), uint(0)
	defer rows.Flush()
	for item, err := range items {
		if err != nil {
			return err
		}
		if shown++; limit.Limit > 0 && shown > limit.Limit {
			rows.Flush()
			note("There are more; --limit 0 shows all.")
			break
		}
		if asJSON {
			if err := printLine(item); err != nil {
				return err
			}
			continue
		}
		if shown == 1 {
			rows.row(header...)
		}
		if rows.row(cells(item)...); shown%tableRows == 0 {
			rows.Flush()
		}
	}
	if shown == 0 && !asJSON {
		note("Nothing matches.")
	}
	return nil
}
