BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json
BUILT := dist/.built
SOURCES := $(shell find src proto -type f -not -path '*/generated/*') tsconfig.json

.DEFAULT_GOAL := help
.PHONY: help build run cluster lint format test sim mutants chaos soak bench bench-languages interop test-redis-clients test-orms \
	test-image-node test-released test-install test-zookeeper-3.9 test-load test-recovery test-databases test-deploy test-monitoring zookeeper clean

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / { printf "  make %-19s %s\n", $$1, $$2 }' Makefile

$(INSTALLED): package-lock.json
	npm ci --ignore-scripts
	@touch $@

$(BUILT): $(INSTALLED) $(SOURCES)
	npm run --silent build
	@touch $@

zookeeper:
	@scripts/ensure-zookeeper.sh

build: $(BUILT) ## install dependencies and compile to dist/

run: build ## serve standalone on 127.0.0.1:7070 and :7071
	@node dist/cli/main.js serve $(ARGS)

cluster: build zookeeper ## run a local ZooKeeper and three nodes until Ctrl-C
	@node --import tsx test/local-cluster.ts

lint: build ## check code, formatting, import direction, protos and types
	$(BIN)/biome ci --error-on-warnings .
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code

format: $(INSTALLED) ## fix formatting
	$(BIN)/biome check --write .
	$(BIN)/buf format --write

test: build zookeeper ## run the tests, on real processes (ARGS go to jest)
	@scripts/ensure.sh curl curl
	@scripts/ensure.sh openssl openssl
	$(BIN)/jest $(ARGS) --testPathIgnorePatterns test/extended

sim: build ## simulate faults: SEEDS=1000 runs from FIRST=1, or replay SEED=N
	@node --import tsx test/sim/main.ts

mutants: build ## remove each safeguard in turn, and see the simulation find it
	@node --import tsx test/sim/mutants.ts

chaos: build zookeeper ## check every ID through real faults
	@scripts/ensure.sh faketime faketime libfaketime
	@node --import tsx test/chaos/main.ts $(ARGS)

soak: build zookeeper ## watch memory through ten minutes of load
	@node --import tsx test/soak/main.ts $(ARGS)

bench: build zookeeper ## measure beside Redis, PostgreSQL and ZooKeeper (ARGS pick parts)
	@test/bench/setup.sh
	@node --import tsx test/bench/main.ts $(ARGS)

bench-languages: build ## measure the Python, Go and Java buffers beside Redis (ARGS pick languages)
	@test/bench/languages/setup.sh
	@node --import tsx test/bench/languages/main.ts $(ARGS)

interop: build zookeeper ## run the Python, Go and Java examples and grpcurl against a cluster
	@test/extended/interop/setup.sh
	$(BIN)/jest test/extended/interop

test-redis-clients: build zookeeper ## test the Redis protocol with six client libraries, beside a real Redis
	@test/extended/redis-clients/setup.sh
	$(BIN)/jest test/extended/redis-clients

test-orms: build ## run the recipes for Drizzle, TypeORM, SQLAlchemy and pytest
	@test/extended/orms/setup.sh
	$(BIN)/jest test/extended/orms

test-image-node: build ## run `make test` on the version of Node.js that the image has
	@test/extended/deploy/setup.sh
	PATH="$(CURDIR)/.cache/deploy/tools/bin:$$PATH" $(MAKE) test

test-released: build zookeeper ## check that programs and stored state of each release still work
	@test/extended/released/setup.sh
	$(BIN)/jest test/extended/released

test-install: build ## install from a tarball and from a git URL, and run the result
	$(BIN)/jest test/extended/install

test-zookeeper-3.9: build ## run the store's tests against Apache's ZooKeeper 3.9
	@test/extended/zookeeper-3.9/run.sh

# These run one at a time, because a node that gets no CPU for a second has failed, and may leave a gap.
test-load: build zookeeper ## test overload, many keyspaces, and nodes that come and go under load
	$(BIN)/jest --runInBand test/extended/load

test-recovery: build zookeeper ## test recoveries and restores in the cases that take long
	$(BIN)/jest test/extended/recovery

test-databases: build zookeeper ## test counters in PostgreSQL, MySQL, MariaDB and Redis
	@test/extended/databases/setup.sh
	$(BIN)/jest test/extended/databases

test-deploy: build zookeeper ## render and validate deploy/, and start nodes from it
	@test/extended/deploy/setup.sh
	$(BIN)/jest test/extended/deploy

test-monitoring: build zookeeper ## test alerts and dashboard in Prometheus, and the status page in Chromium
	@test/extended/monitoring/setup.sh
	$(BIN)/jest test/extended/monitoring

clean: ## remove what the build made
	rm -rf dist src/protocol/generated .cache
