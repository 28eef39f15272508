GO ?= go
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
NFPM ?= $(GO) run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.47.0

VERSION ?= $(shell packaging/version)
# With nopmix the executable is static, and cannot load libpmix.
TAGS ?=
PREFIX ?= /usr/local
DESTDIR ?=
# What `make dist` builds.
ARCHES ?= amd64 arm64
FORMATS ?= tar.gz deb rpm

# Flags for the in-process tests, such as -race (which needs a C compiler).
UNIT_FLAGS ?=
# Which benchmarks to run, and how many trials of each.
BENCH ?= .
TRIALS ?= 7

BUILD = CGO_ENABLED=0 $(GO) build -trimpath -tags '$(TAGS)' -ldflags '-X main.version=$(VERSION)'
# The manual's generator is a test, which keeps it out of the executable.
GENERATE = CGO_ENABLED=0 $(GO) test -trimpath -tags '$(TAGS)' -vet=off -count 1 ./cmd/muster
# Some shells leave the tilde of PREFIX=~/.local as it is.
ROOT = '$(DESTDIR)$(if $(filter ~/%,$(PREFIX)),$(HOME)$(PREFIX:~%=%),$(PREFIX))'
SOURCES = go.mod $(shell find client cmd fsm internal membership proc store transport -type f)

.PHONY: build all install uninstall dist docs test unit integration lint bench bench-scale clean

build:
	$(BUILD) -o bin/muster ./cmd/muster

# All that `install` needs, so that `sudo make install` can do without Go.
all: bin/muster dist/share

bin/muster: $(SOURCES)
	$(BUILD) -o $@ ./cmd/muster

# The installed files that are the same on every architecture.
dist/share: bin/muster LICENSE NOTICE $(wildcard *.md docs/* packaging/*)
	rm -rf $@ $@.new
	$(GENERATE) -run '^TestManPages$$' -man '$(CURDIR)/$@.new/man/man1'
	GO='$(GO)' packaging/share bin/muster $@.new
	mv $@.new $@

# Not cp -R, which would take its modes from the umask and fail on a running executable.
install: all
	install -D -m 755 bin/muster $(ROOT)/bin/muster
	(cd dist && find share -type f) | while read -r file; do \
		install -D -m 644 "dist/$$file" $(ROOT)/"$$file" || exit; \
	done

uninstall:
	cd $(ROOT) && rm -rf bin/muster share/doc/muster share/man/man1/muster.1.gz share/man/man1/muster-*.1.gz \
		share/bash-completion/completions/muster share/zsh/site-functions/_muster \
		share/fish/vendor_completions.d/muster.fish share/systemd/user/muster.service

dist: dist/share
	rm -f dist/muster[-_]*
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) -o dist/$$arch/muster ./cmd/muster && \
		NFPM='$(NFPM)' packaging/pack '$(VERSION)' $$arch $(FORMATS) || exit; \
	done
	cd dist && sha256sum muster[-_]* > SHA256SUMS

docs:
	$(GENERATE) -run '^TestCommandReference$$' -update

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
	cd integration/etcd && $(GO) vet ./... && $(GOLANGCI_LINT) run

TIME = $(GO) test -run '^$$' -timeout 0 -bench '$(BENCH)'

bench:
	cd integration && $(TIME) -benchtime $(TRIALS)x -skip '^Benchmark(Scale|Width)'
	cd integration/etcd && $(TIME) -benchtime $(TRIALS)x
	cd proc && $(TIME)

# In two processes, as the first holds on to most of the memory.
bench-scale:
	cd integration && for part in Scale Width; do $(GO) test -run '^$$' -timeout 0 -bench "^Benchmark$$part" -benchtime 1x || exit; done

# The long runs, which docs/chaos.md describes.
SEEDS ?= $(shell seq 20)
FAULTS ?= 52
AT_ONCE ?= 2
SOAK ?= 1h
FUZZ ?= 10s
.PHONY: chaos soak stress fuzz

chaos: build
	printf '%s\n' $(SEEDS) | xargs -P $(AT_ONCE) -I {} sh -c \
		'bin/muster chaos --seed {} --count $(FAULTS) > bin/chaos-{}.log; status=$$?; grep finding bin/chaos-{}.log; exit $$status'

soak:
	cd integration && $(GO) test -v -timeout 0 -run '^TestSoak$$' -soak $(SOAK)

stress:
	cd integration && $(GO) test -v -timeout 0 -run 'Heals$$|EveryNodeWastes' -outage 5m
	cd integration && $(GO) test -v -timeout 0 -run '^TestStress' -stress

fuzz:
	grep -rHo --include '*_test.go' '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ name; do \
		$(GO) test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ) || exit; \
	done

clean:
	rm -rf bin dist
