package archive

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// file is a run of one day's records, in the order of their ids. Its name says
// enough to pass it over unread, and has the hash of its content, so that
// nothing but the same bytes ever takes its place.
type file struct {
	first, last time.Time
	records     int64
	hash        string
}

const clockLayout = "150405.000"

var fileName = regexp.MustCompile(`^(\d{6}\.\d{3})-(\d{6}\.\d{3})-(\d+)-([0-9a-f]{32})\.jsonl\.zst$`)

func hashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:16])
}

func folderOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func (f file) folder() string { return folderOf(f.first) }

func (f file) name() string {
	return fmt.Sprintf("%s-%s-%d-%s.jsonl.zst", f.first.Format(clockLayout), f.last.Format(clockLayout), f.records, f.hash)
}

// parseFile reports whether a name is one of ours.
func parseFile(folder, name string) (file, bool) {
	parts := fileName.FindStringSubmatch(name)
	if parts == nil {
		return file{}, false
	}
	first, badFirst := time.Parse(time.DateOnly+" "+clockLayout, folder+" "+parts[1])
	last, badLast := time.Parse(time.DateOnly+" "+clockLayout, folder+" "+parts[2])
	records, badCount := strconv.ParseInt(parts[3], 10, 64)
	return file{first, last, records, parts[4]}, badFirst == nil && badLast == nil && badCount == nil
}
