GO ?= go
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# Flags for the in-process tests, such as -race (which needs a C compiler).
UNIT_FLAGS ?=
# Which benchmarks to run, and how many trials of each.
BENCH ?= .
TRIALS ?= 21

.PHONY: build test unit integration lint bench clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/muster ./cmd/muster

# One after the other even under -j: both halves depend on timers, and would
# starve each other on a small machine.
test:
	$(MAKE) unit
	$(MAKE) integration

unit:
	$(GO) test $(UNIT_FLAGS) $$($(GO) list ./... | grep -v '/integration$$')
	@[ $$(id -u) = 0 ] || echo 'SKIPPED for want of root: the transport tests that act as another user'

# Given no package, go test shows the output of a run that passes, which ends
# with the list of what was skipped. The tests mostly wait, so four fit two cores.
integration:
	cd integration && $(GO) test -parallel 4 -timeout 15m

lint:
	$(GO) vet ./...
	$(GOLANGCI_LINT) run

bench:
	cd integration && $(GO) test -run '^$$' -bench '$(BENCH)' -benchtime $(TRIALS)x

clean:
	rm -rf bin dist
