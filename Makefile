# Each target first installs what it needs: see scripts/setup.sh.
BUILD := $(CURDIR)/build/dev
export PATH := $(BUILD)/bin:$(CURDIR)/build/venv/bin:$(PATH)
export PYTHONPATH := $(BUILD)/python
export DELTAIC_QUERIES := $(BUILD)/queries
CPP_FILES = $(shell find include src tests examples -name '*.cpp' -o -name '*.hpp')
# Ninja's default starts more compilers than there are cores, and each takes about 1 GB.
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: demo test wheel bench bench-dbsp bench-pathway lint format check-install build configure system tools
.PHONY: check-arm torture sanitize sanitize-threads fuzz clang

demo: system
	cmake --preset command
	cmake --build --preset command
	build/command/bin/deltaic demo

# The random and kill tests again, with the tiny sizes of work that a seed picks: see src/base/sizes.hpp.
TINY_TESTS := model random_queries shared_indexes time_soundness large_jobs sink_copies sinks mirrors wild_times
define with_tiny_sizes
	DELTAIC_TINY_SIZES=$(1) $(BUILD)/deltaic_torture --gtest_brief=1 --gtest_filter='Kill*'
	DELTAIC_TINY_SIZES=$(1) pytest -n auto $(TINY_TESTS:%=tests/python/test_%.py)
endef

# dbt has requirements of its own, so it gets an environment of its own. It must send no statistics.
DBT := DO_NOT_TRACK=1 PYTHONPATH=$(PYTHONPATH):$(CURDIR)/dbt-deltaic build/dbt/bin/python

# Many tests wait for a server or for the clock, so there is one more than there are cores.
WORKERS := $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

test: build build/dbt/installed
	$(BUILD)/deltaic_tests --gtest_brief=1
	$(BUILD)/deltaic_torture --gtest_brief=1
	pytest -n $(WORKERS) --dist loadgroup
	$(call with_tiny_sizes,1)
	$(DBT) -m pytest -n auto --dist loadscope dbt-deltaic/tests

# The long forms of the proofs in docs/reliability.md. Any of these sizes can be given on the command line.
torture: export TORTURE_POINTS ?= 1000000
torture: export TORTURE_KILLS ?= 1000
torture: export TORTURE_SERVER_KILLS ?= 100
torture: export TORTURE_FLIPS ?= 1000
torture: export TORTURE_COMMITS ?= 10000
torture: build fuzz
	$(BUILD)/deltaic_torture --gtest_brief=1
	pytest -s tests/python/test_endurance.py
	pytest tests/python/test_sql_port.py -k pgbench
	DELTAIC_MODEL_SEEDS=500 pytest -n auto tests/python/test_model.py
	DELTAIC_KILLS=100 DELTAIC_DEBEZIUM=1 pytest -s tests/python/test_postgres_kills.py tests/python/test_postgres_debezium.py
	DELTAIC_KILLS=20 pytest -n auto tests/python/test_conformance.py tests/python/test_webhooks.py -k 'not sink_to_a_lake'
	DELTAIC_KILLS=100 pytest -n auto tests/python/test_conformance.py -k sink_to_a_lake
	DELTAIC_RAY=1 DELTAIC_ROUNDS=1000 pytest tests/python -k shards
	DELTAIC_KILLS=100 pytest -s tests/python/test_shard_kills.py
	DELTAIC_JOB_ROWS=30000000 pytest tests/python/test_large_jobs.py
	$(call with_tiny_sizes,2)
	$(call with_tiny_sizes,3)
	python bench/memory.py

export CLANG ?= clang++-19
FUZZ_SECONDS ?= 600
# DuckDB is not instrumented, so a container that it fills would look overrun.
export ASAN_OPTIONS ?= detect_container_overflow=0
export UBSAN_OPTIONS ?= print_stacktrace=1
export TSAN_OPTIONS ?= suppressions=$(CURDIR)/tests/cpp/thread_suppressions.txt

sanitize: clang
	cmake --preset address
	cmake --build build/address --target deltaic_tests deltaic_torture
	build/address/deltaic_tests --gtest_brief=1
	build/address/deltaic_torture --gtest_brief=1

sanitize-threads: clang
	cmake --preset thread
	cmake --build build/thread --target deltaic_tests
	build/thread/deltaic_tests --gtest_brief=1 --gtest_filter='Threads.*:Index.*:WrittenTable.*'

fuzz: clang
	cmake --preset address
	cmake --build build/address --target deltaic_fuzz
	python tests/fuzz/run.py build/address $(FUZZ_SECONDS)

clang: tools
	command -v $(CLANG) >/dev/null || scripts/setup.sh clang

# The stores go on the checkout's disk, since the usual temporary folder may be in memory, where a sync is free.
bench: export TMPDIR := $(CURDIR)/build/bench
bench: build build/datachain/bin/datachain build/dbt/installed
	mkdir -p $(TMPDIR)
	python -m pip install --quiet --disable-pip-version-check -r bench/requirements.txt
	python bench/refresh.py
	python bench/refresh.py --rounds 2000
	python bench/footprint.py
	python bench/rebuild.py
	python bench/serving.py
	python bench/sql_port.py
	python bench/warehouse.py tpch
	python bench/warehouse.py tpch --also customer part
	python bench/warehouse.py tpcds
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/tests/python python bench/shards.py
	python bench/nexmark.py
	python bench/peers.py
	python bench/builder.py
	python bench/continuous.py
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/tests/python python bench/streams.py
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/tests/python python bench/databases.py
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/tests/python python bench/lakehouse.py
	python bench/files.py --datachain build/datachain/bin/python
	$(DBT) bench/dbt_build.py

# This peer has requirements of its own, so it gets an environment of its own.
build/datachain/bin/datachain: | system
	python3 -m venv build/datachain
	build/datachain/bin/python -m pip install --quiet --disable-pip-version-check datachain==0.62.0

# Adds Feldera's dbsp to the peers of `make bench`. It needs Rust, and compiles for about 15 minutes.
bench-dbsp:
	cargo install --path bench/dbsp --root $(BUILD) --target-dir build/dbsp

# Adds Pathway, which takes 1.6 GB. It does not start with later versions of the second package.
bench-pathway: system
	python3 -m venv build/pathway
	build/pathway/bin/python -m pip install --quiet --disable-pip-version-check pathway==0.33.0 'opentelemetry-sdk<1.40'

lint: configure build/dbt/installed
	clang-format --dry-run --Werror $(CPP_FILES)
	ruff format --check
	ruff check
	mypy
	MYPYPATH=dbt-deltaic mypy --cache-dir build/dbt/mypy --python-executable build/dbt/bin/python -p dbt.adapters.deltaic
	python scripts/tidy.py $(BUILD)

format: tools
	clang-format -i $(CPP_FILES)
	ruff check --fix-only
	ruff format

wheel: tools
	scripts/build_wheel.sh dist

# Installs the library and the Python package as users do, and uses both from outside the checkout.
check-install: build
	scripts/check_install.sh

check-arm: build
	scripts/setup.sh arm
	scripts/check_arm.sh

build: configure
	cmake --build --preset dev

configure: tools
	cmake --preset dev

system:
	scripts/setup.sh

tools: system build/tools-installed

build/tools-installed: requirements-dev.txt
	scripts/setup.sh tests
	test -x build/venv/bin/python || python3 -m venv build/venv
	build/venv/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

build/dbt/installed: dbt-deltaic/requirements-dev.txt | system
	test -x build/dbt/bin/python || python3 -m venv build/dbt
	build/dbt/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@
