package portal

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Brand is how the platform appears to its customers.
type Brand struct {
	Name     string
	Color    string
	logo     []byte
	logoType string
}

// HasLogo reports whether the platform has given one.
func (b Brand) HasLogo() bool { return b.logo != nil }

var hexColor = regexp.MustCompile(`^#?((?:[0-9a-fA-F]{3}){1,2})$`)

// NewBrand takes a name, a colour such as "#635bff" and an image file, each of which may be empty.
func NewBrand(name, color, logoFile string) (brand Brand, err error) {
	match := hexColor.FindStringSubmatch(cmp.Or(strings.TrimSpace(color), "#4f46e5"))
	if match == nil {
		return brand, errors.New(`--brand-color must look like "#4f46e5"`)
	}
	if brand = (Brand{Name: strings.TrimSpace(name), Color: "#" + match[1]}); logoFile == "" {
		return brand, nil
	}
	if brand.logoType = mime.TypeByExtension(filepath.Ext(logoFile)); !strings.HasPrefix(brand.logoType, "image/") {
		return brand, errors.New("--brand-logo must be an image file, such as an .svg or a .png")
	}
	if brand.logo, err = os.ReadFile(logoFile); err != nil {
		return brand, fmt.Errorf("--brand-logo: %w", err)
	}
	return brand, nil
}

// assetVersion changes with the embedded assets, which lets browsers keep them.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // the pattern is valid
	for _, name := range names {
		text, _ := files.ReadFile(name) // it is embedded
		sum.Write(text)
	}
	return hex.EncodeToString(sum.Sum(nil)[:4])
})

func (p *pages) assetRoutes() {
	serve := func(pattern, life string, handle http.HandlerFunc) {
		p.mux.HandleFunc("GET /assets/"+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "max-age="+life)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'") // for an SVG opened by itself
			handle(w, r)
		})
	}
	serve("{name}", "31536000", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
	})
	serve("brand.css", "60", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/css")
		fmt.Fprintf(w, ":root{--brand:%s}", p.Brand.Color)
	})
	if p.Brand.HasLogo() {
		serve("logo", "60", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", p.Brand.logoType)
			_, _ = w.Write(p.Brand.logo)
		})
	}
}
