# The arguments of `go test`, as in: make test ARGS='-run Retry ./internal/send'
ARGS = -race ./...

# Pinned here so that the linter's dependencies stay out of go.mod.
LINT_VERSION := v2.15.0
LINT := .bin/$(LINT_VERSION)/golangci-lint

.PHONY: build test typescript lint

build:
	CGO_ENABLED=0 go build -o doorbell ./cmd/doorbell

test:
	.ci/with-chromium .ci/with-postgres go test $(ARGS)

typescript:
	.ci/with-node .ci/typescript/check

lint: $(LINT)
	go vet ./...
	$(LINT) run ./...

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
