package webhook

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var versionPart = regexp.MustCompile(`\d+|\D+`)

// CompareVersions orders version labels with their numbers read as numbers,
// which suits both "2027-01-02" and "v10".
func CompareVersions(a, b string) int {
	return slices.CompareFunc(versionPart.FindAllString(a, -1), versionPart.FindAllString(b, -1), func(x, y string) int {
		if unicode.IsDigit(rune(x[0])) && unicode.IsDigit(rune(y[0])) {
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		return cmp.Compare(x, y)
	})
}

// Shape returns the data for an endpoint pinned to a version: the newest shape
// not after the pin, or else the oldest there is.
func (e *Event) Shape(pin string) (version string, data []byte) {
	version, data = e.APIVersion, e.Data
	if pin == "" || e.Versions == nil || CompareVersions(version, pin) <= 0 {
		return version, data
	}
	for other, shape := range Members(e.Versions) {
		tooNew, isOlder := CompareVersions(version, pin) > 0, CompareVersions(other, version) < 0
		if tooNew && isOlder || !tooNew && !isOlder && CompareVersions(other, pin) <= 0 {
			version, data = other, shape
		}
	}
	return version, data
}

func (e *Event) checkVersions() error {
	if e.Versions == nil {
		return nil
	}
	if len(e.Versions) > MaxVersions {
		return Refuse(CodeTooLarge, "versions", "is %d bytes; the limit is %d (4 MiB)", len(e.Versions), MaxVersions)
	}
	if e.Versions[0] != '{' || !utf8.Valid(e.Versions) {
		return Invalid("versions", "must be a JSON object in UTF-8, with the data of each older version")
	}
	var names []string
	for version, data := range Members(e.Versions) {
		names = append(names, version)
		err := cmp.Or(checkNames("versions", names, maxShapes), CheckData("versions."+version, data))
		switch {
		case err != nil:
			return err
		case e.APIVersion == "":
			return Refuse(CodeMissing, "api_version", "is required with versions, to say which one data is in")
		case CompareVersions(version, e.APIVersion) >= 0 || slices.Index(names, version) < len(names)-1:
			return Invalid("versions."+version, "must be given once, and be older than api_version")
		}
	}
	return nil
}
