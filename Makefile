# Shortcuts over CMake. Each installs the Debian or Ubuntu packages that it lacks, and says so.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_ARGS ?=

configure = cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE $(1) $(CMAKE_ARGS)
# 1.01 times the most that the trace ever has live.
replay = $(BUILD)/bin/plimsoll replay bench/traces/llama_lora.csv.gz --budget 6052MiB --verify

.PHONY: build run test-programs test test-intel bench lint check-includes clean

build:
	@scripts/install-packages build
	@$(call configure,)
	@cmake --build $(BUILD) -j $(JOBS) --target plimsoll plimsoll_cli

run: build
	@echo $(replay)
	@$(replay) || { test $$? = 1 && echo "The GPU has too little free; on the host:" && $(replay) --device host; }

test-programs:
	@scripts/install-packages build test
	@$(call configure,-DPLIMSOLL_BUILD_TESTS=ON)
	@cmake --build $(BUILD) -j $(JOBS)

test: test-programs
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error --no-label-summary

# Intel's GPU driver in its simulation mode.
test-intel:
	@found=$$(scripts/install-runtimes && scripts/install-intel-simulation) && \
	  $(MAKE) test-programs CMAKE_ARGS="$$(echo $$found) $(CMAKE_ARGS)"
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error --no-label-summary -L intel_simulation

bench:
	@scripts/install-packages build bench
	@$(call configure,-DPLIMSOLL_BUILD_BENCHMARKS=ON)
	@cmake --build $(BUILD) -j $(JOBS)
	bench/heap.py --build $(BUILD) bench/traces/*.csv.gz
	bench/heap.py --build $(BUILD) bench/traces/synthetic/*.csv.gz
	bench/heap.py --build $(BUILD) bench/subdomains.trace.gz

lint: BUILD = build-lint
lint:
	@scripts/install-packages build test lint
	@$(call configure,-DPLIMSOLL_BUILD_TESTS=ON -DPLIMSOLL_BUILD_BENCHMARKS=ON -DPLIMSOLL_UNITY=target)
	scripts/lint $(BUILD)

check-includes: BUILD = build-lint
check-includes: lint
	python3 scripts/check_sources.py alone $(BUILD) $(BUILD)/passed

clean:
	rm -rf $(BUILD)
