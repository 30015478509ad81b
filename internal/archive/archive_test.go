package archive

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var midnight = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newArchive(t *testing.T) *Archive {
	t.Parallel()
	a, err := Open(Location{Path: filepath.Join(t.TempDir(), "archive")})
	check(t, err)
	return a
}

// historyAt has one delivery, which failed after each attempt but a second.
func historyAt(afterMidnight time.Duration, data string, attempts int) *store.History {
	id := webhook.ID{Stamp: webhook.StampAt(midnight.Add(afterMidnight)), Account: 1}
	h := &store.History{Event: &webhook.Event{ID: id, Account: "a", Type: "t", Data: []byte(data)}, Deliveries: []store.DeliveryRecord{{State: webhook.Failed}}}
	for range attempts {
		h.Attempts = append(h.Attempts, &webhook.Attempt{ID: id})
	}
	if attempts == 2 {
		h.Deliveries[0].State = webhook.Succeeded
	}
	return h
}

func write(t *testing.T, a *Archive, histories ...*store.History) {
	t.Helper()
	check(t, a.Write(t.Context(), func(yield func(*store.History, error) bool) {
		for _, h := range histories {
			if !yield(h, nil) {
				return
			}
		}
	}))
}

func search(t *testing.T, a *Archive, filter Filter) (data []string, looked int) {
	t.Helper()
	check(t, a.Search(t.Context(), filter, func() { looked++ }, func(r *Record) error {
		data = append(data, string(r.Data))
		return nil
	}))
	return data, looked
}

func filesOf(t *testing.T, a *Archive) []string {
	paths, err := filepath.Glob(filepath.Join(a.Location.Path, "*", "*"))
	check(t, err)
	return paths
}

func TestALineKeepsEveryByte(t *testing.T) {
	for _, data := range []string{`null`, `""`, `1e400`, `{"a": 1,	"a": 12345678901234567890123.10}`, "{\r\n  \"a\": \"\\n<\u2028\\u00e9\",\n\"a\": 1.0}", `["\ud800"]`} {
		h := historyAt(0, data, 1)
		h.Event.Versions, h.Attempts[0].Body = []byte(`{"v1": `+data+`}`), []byte("a\xff\x00\n")
		line, err := recordOf(h).Line()
		check(t, err)
		if bytes.IndexAny(line, "\r\n") != len(line)-1 || !json.Valid(line) {
			t.Errorf("not one line of JSON: %s", line)
		}
		r, err := parseRecord(line)
		check(t, err)
		if string(r.Data) != data || !bytes.Equal(r.Versions, h.Event.Versions) || !bytes.Equal(r.Attempts[0].ResponseBytes, h.Attempts[0].Body) {
			t.Errorf("%q came back from %s as %+v", data, line, r)
		}
	}
}

func TestASearchReadsOnlyWhatCanMatch(t *testing.T) {
	a := newArchive(t)
	last := historyAt(time.Hour, "4", 1)
	write(t, a, historyAt(-time.Millisecond, "1", 1), historyAt(0, "2", 1), historyAt(time.Second, "3", 1))
	write(t, a, last)
	for _, c := range []struct {
		filter Filter
		want   string
		looked int
	}{
		{Filter{}, "1234", 4},
		{Filter{Until: midnight}, "1", 1},
		{Filter{Since: midnight}, "234", 3},
		{Filter{Since: midnight.Add(time.Second), Until: midnight.Add(time.Hour)}, "3", 2},
		{Filter{ID: last.Event.ID}, "4", 1},
	} {
		extent, err := a.Extent(t.Context(), c.filter)
		check(t, err)
		if got, looked := search(t, a, c.filter); strings.Join(got, "") != c.want || looked != c.looked || int(extent) != looked {
			t.Errorf("%+v: found %v among %d of %d, want %s among %d", c.filter, got, looked, extent, c.want, c.looked)
		}
	}
}

func TestRepeatsAreReadOnceAsTheyEnded(t *testing.T) {
	a := newArchive(t)
	for range 2 {
		write(t, a, historyAt(time.Second, "1", 1), historyAt(3*time.Second, "3", 1), historyAt(5*time.Second, "5", 1))
	}
	write(t, a, historyAt(time.Second, "1", 1), historyAt(5*time.Second, "5", 1))
	write(t, a, historyAt(2*time.Second, "2", 1), historyAt(3*time.Second, "3", 2))
	for state, want := range map[string]string{"": "1235", "failed": "125", "succeeded": "3"} {
		if got, _ := search(t, a, Filter{State: state}); strings.Join(got, "") != want {
			t.Errorf("state %q: got %v, want %s", state, got, want)
		}
	}
	if files := filesOf(t, a); len(files) != 3 {
		t.Errorf("files: %v", files)
	}
}

func TestMoreOverlapThanThereIsRoomForLosesNothing(t *testing.T) {
	a := newArchive(t)
	const files = 2*maxOpenFiles + 1
	for i := range files {
		write(t, a, historyAt(time.Duration(i)*time.Second, fmt.Sprint(i), 1), historyAt(time.Duration(files+i)*time.Second, fmt.Sprint(files+i), 1))
	}
	got, looked := search(t, a, Filter{})
	if slices.Sort(got); looked != 2*files || len(slices.Compact(got)) != 2*files {
		t.Errorf("found %v", got)
	}
}

func TestAFullFileIsFollowedByAnother(t *testing.T) {
	a := newArchive(t)
	var histories []*store.History
	for i := range 14 {
		noise := make([]byte, 750_000)
		rand.Read(noise)
		data, err := json.Marshal(noise)
		check(t, err)
		histories = append(histories, historyAt(time.Duration(i)*time.Second, string(data), 1))
	}
	write(t, a, histories...)
	got, _ := search(t, a, Filter{})
	if !slices.EqualFunc(got, histories, func(data string, h *store.History) bool { return data == string(h.Event.Data) }) || len(filesOf(t, a)) != 2 {
		t.Errorf("%d records in %v", len(got), filesOf(t, a))
	}
}

func TestFilesArePrivateAndDamageIsSeen(t *testing.T) {
	a := newArchive(t)
	write(t, a, historyAt(0, "1", 1))
	path := filesOf(t, a)[0]
	for _, private := range []string{path, filepath.Dir(path), a.Location.Path} {
		if info, err := os.Stat(private); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", private, err)
		}
	}
	check(t, os.Truncate(path, 0))
	if err := a.Search(t.Context(), Filter{}, func() {}, nil); err == nil || !strings.Contains(err.Error(), filepath.Base(path)) {
		t.Errorf("got %v, want an error that names the file", err)
	}
}

func TestLocations(t *testing.T) {
	for text, want := range map[string]string{
		" s3://bucket/a/b/\r\n": "s3://bucket/a/b", "S3://bucket": "s3://bucket", "s3://bucket//a": "s3://bucket/a", "/var/old/ ": "/var/old",
		"s3://": "", "s3:/bucket": "", "s3://id:hunter2@bucket": "", "s3://Not_A_Bucket": "", "https://id:hunter2@host/bucket": "", " ": "",
	} {
		if got, err := Locate(text); got.Path != want || (err == nil) != (want != "") || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q: got %q and %v, want %q", text, got.Path, err, want)
		}
	}
}

func TestMissingCredentialsAreNamed(t *testing.T) {
	none := credentials.NewStaticV4("", "", "")
	client, err := minio.New("127.0.0.1:1", &minio.Options{Creds: none})
	check(t, err)
	a := &Archive{place: &bucket{client: client, credentials: none, name: "old"}}
	if err := a.Check(t.Context()); !errors.Is(err, errNoCredentials) || !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}
