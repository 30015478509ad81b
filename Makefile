# The arguments of `go test`, as in: make test ARGS='-run Retry ./internal/send'
ARGS = -race ./...
# What `make dist` builds for.
TARGETS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# The size of `make chaos`.
SEED = 1
KILLS = 200
EVENTS = 5000000

# Pinned here so that the linter's dependencies stay out of go.mod.
LINT_VERSION := v2.15.0
LINT := .bin/$(LINT_VERSION)/golangci-lint

export PATH := $(PATH):$(CURDIR)/.bin

.PHONY: build dist test chaos typescript install-test reference lint

build:
	CGO_ENABLED=0 go build -trimpath -o doorbell ./cmd/doorbell

dist:
	deploy/dist dist $(TARGETS)

# CI=true makes a test fail where it would skip.
test:
	.ci/need chromium curl python3 node:nodejs promtool:prometheus
	CI=true .ci/with-postgres go test $(ARGS)

# The long campaign of faults and the tests of big stores, without the race detector. `make test` runs them small.
chaos:
	.ci/with-postgres go test -count 1 -timeout 0 -v ./internal/chaos -seed $(SEED) -kills $(KILLS) -events $(EVENTS)
	.ci/with-postgres go test -count 1 -parallel 1 -v -run 'Million|Thousand|GoesSilent' ./internal/e2e -full-size

typescript:
	.ci/need node:nodejs npm
	.ci/typescript/check

# Installs the last commit by `go install`, and the checkout from its Debian package.
install-test:
	.ci/need git dpkg-deb:dpkg
	go test -count 1 -timeout 20m -tags install -run Install ./internal/e2e

# Writes the pages under docs/ that come from the code.
reference:
	go test -count 1 -run Reference ./internal/cli ./internal/e2e -update

lint: $(LINT)
	go vet -tags install ./...
	$(LINT) run --build-tags install ./...

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
