# Everything that the tests and benchmarks need is installed into $(TOOLS).
# Set VARVE_TOOLS to share one such folder among several clones.
TOOLS := $(or $(VARVE_TOOLS),$(realpath .tools),$(abspath .tools))
export VARVE_TOOLS := $(TOOLS)
# varve is tested as it is released.
export CGO_ENABLED := 0

ZENOH        := 1.10.2
ZENOH_OLDER  := 1.4.0
GOLANGCI     := 2.12.2
RUFF         := 0.14.0
MYPY         := 1.18.2
ROCKSDB      := 10.1.3
INFLUXDB     := 1.8.10
VERSITYGW    := 1.8.0
MINIO        := 2025.01.20.14.49.07
NATS         := 2.15.3

# A tool is installed again when its version changes. $(done) marks success.
done = @mkdir -p $(@D) && touch $@
stamp = $(TOOLS)/installed/$(1)

# $(call conda,FOLDER,PACKAGE) installs a package of conda-forge.
conda = micromamba create --quiet --yes --prefix $(TOOLS)/$(1) --channel conda-forge '$(2)'

.PHONY: build dist soak fuzz test race lint tools peer peer-services test-peer test-minio test-influxdb2 bench survey bench-tools

build:
	go build -o varve ./cmd/varve

# Archives for every platform, and Debian packages, in dist/.
dist:
	deploy/dist.sh

## Tests

# The console's tests need chromium on PATH. The explorers are a module of their own.
test: tools
	go test -timeout 15m ./...
	go -C examples/explorers test ./...

# The race detector, on the packages whose goroutines share state, and in the binary.
race: export CGO_ENABLED := 1
race: tools
	go test -race -short ./hlc/... ./netcore/... ./backends/... ./server/...
	go test -race -run 'TestWorkshop$$|SurviveAKill|GetSeesThePut' ./e2e

# The long versions of the tests for crashes, overload and replication.
soak: tools
	VARVE_SOAK=1 go test -count 1 -timeout 3h -v ./e2e/faults ./e2e/quorum ./e2e/volumes ./server/storage/ledger

# Every fuzz target, for FUZZTIME each.
FUZZTIME ?= 5m
fuzz:
	git grep -o '^func Fuzz[A-Za-z0-9]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit; done

# Also the tests against a real zenohd.
test-peer: tools peer peer-services
	go test -timeout 30m -tags peer ./...

# The S3 tests again, on a second server.
test-minio: tools $(call stamp,minio-$(MINIO))
	VARVE_TEST_S3=minio go test -count 1 ./backends/s3

# The InfluxDB tests again, on a 2.x of your own: `make test-influxdb2 INFLUXD=/usr/bin/influxd`.
test-influxdb2:
	install -D $(or $(INFLUXD),$(error name the influxd of InfluxDB 2.x in INFLUXD)) $(TOOLS)/services/influxd2
	go test -count 1 -tags influxdb2 -run TestInfluxDB2 ./backends/influxdb

tools: $(call stamp,zenoh-$(ZENOH)) $(call stamp,zenoh-older-$(ZENOH_OLDER))
tools: $(call stamp,influxdb-$(INFLUXDB)) $(call stamp,versitygw-$(VERSITYGW))

$(call stamp,influxdb-$(INFLUXDB)):
	GOBIN=$(TOOLS)/services go install github.com/influxdata/influxdb/cmd/influxd@v$(INFLUXDB)
	$(done)

$(call stamp,versitygw-$(VERSITYGW)):
	GOBIN=$(TOOLS)/services go install github.com/versity/versitygw/cmd/versitygw@v$(VERSITYGW)
	$(done)

$(call stamp,minio-$(MINIO)):
	$(call conda,minio,minio-server=$(MINIO))
	$(done)

$(call stamp,zenoh-$(ZENOH)):
	python3 -m venv $(TOOLS)/zenoh
	$(TOOLS)/zenoh/bin/pip install --quiet eclipse-zenoh==$(ZENOH)
	$(done)

$(call stamp,zenoh-older-$(ZENOH_OLDER)):
	python3 -m venv $(TOOLS)/zenoh-older
	$(TOOLS)/zenoh-older/bin/pip install --quiet eclipse-zenoh==$(ZENOH_OLDER)
	$(done)

## Static checks

PYTHON_FILES = $(shell git ls-files '*.py')

lint: export GOLANGCI_LINT_CACHE := $(TOOLS)/lint/cache
lint: $(call stamp,golangci-lint-$(GOLANGCI)) $(call stamp,ruff-$(RUFF)-mypy-$(MYPY))
	go vet -tags peer,influxdb2 ./...
	$(TOOLS)/lint/bin/golangci-lint run
	cd examples/explorers && $(TOOLS)/lint/bin/golangci-lint run
	$(TOOLS)/zenoh/bin/ruff check --no-cache $(PYTHON_FILES)
	$(TOOLS)/zenoh/bin/ruff format --no-cache --check $(PYTHON_FILES)
	for file in $(PYTHON_FILES); do $(TOOLS)/zenoh/bin/mypy --strict --cache-dir $(TOOLS)/mypy $$file || exit; done

$(call stamp,golangci-lint-$(GOLANGCI)):
	if command -v micromamba >/dev/null; then $(call conda,lint,golangci-lint=$(GOLANGCI)); \
	else GOBIN=$(TOOLS)/lint/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI); fi
	$(done)

$(call stamp,ruff-$(RUFF)-mypy-$(MYPY)): $(call stamp,zenoh-$(ZENOH))
	$(TOOLS)/zenoh/bin/pip install --quiet ruff==$(RUFF) mypy==$(MYPY)
	$(done)

## The peer: Zenoh's own router and client. Needs cargo, libclang and micromamba.

export CARGO_TARGET_DIR ?= $(TOOLS)/cargo
RELEASE := $(CARGO_TARGET_DIR)/release

peer: $(TOOLS)/peer/zenohd

$(TOOLS)/peer/zenohd: | $(call stamp,rocksdb-$(ROCKSDB))
	cd bench/peer && ROCKSDB_LIB_DIR=$(TOOLS)/rocksdb/lib cargo build --release --locked
	mkdir -p $(@D)
	install $(RELEASE)/libpeer_rocksdb.so $(@D)/libzenoh_backend_rocksdb.so
	install $(RELEASE)/load $(RELEASE)/zenohd $(@D)

$(call stamp,rocksdb-$(ROCKSDB)):
	$(call conda,rocksdb,rocksdb=$(ROCKSDB)=*default)
	$(done)

# zenohd's backends for InfluxDB 1.x and S3.
peer-services: $(TOOLS)/peer/libzenoh_backend_s3.so

$(TOOLS)/peer/libzenoh_backend_s3.so: | peer
	cd bench/peer/services && cargo build --release --locked
	install $(RELEASE)/libpeer_influxdb.so $(@D)/libzenoh_backend_influxdb.so
	install $(RELEASE)/libpeer_s3.so $@

## Benchmarks. `make bench BENCH='-rows routing'` measures only those rows again.

bench: bench-tools
	go run ./bench -keep $(TOOLS)/bench.json -page docs/benchmarks.md $(BENCH)

survey: tools peer
	go run ./bench -survey -page docs/benchmarks.md $(BENCH)

bench-tools: tools peer peer-services $(call stamp,nats-$(NATS)) $(TOOLS)/peer/etcd

$(TOOLS)/peer/etcd: bench/etcd/main.go bench/etcd/go.mod
	cd bench/etcd && go build -o $@ .

$(call stamp,nats-$(NATS)):
	GOBIN=$(TOOLS)/bin go install github.com/nats-io/nats-server/v2@v$(NATS)
	$(done)
