# Installs what is missing, and drives CMake. docs/how-to/install.md explains the variables.

DEPS ?= $(shell scripts/setup.sh choose)
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_RUNS ?= 1000
FUZZ_SEED ?= 1
CUDA = auto
BENCH ?=
TESTS ?=
PYTHON ?= python3
# Only the command line sets this: a cluster's modules leave it in the environment unasked.
export MPI_HOME =

ifeq ($(DEPS),conda)
export PATH := $(PATH):$(CURDIR)/.env/bin
FIND = -DCOVEY_CONDA="$(CURDIR)/.env"
endif

MAKEFLAGS += --no-print-directory
C_FILES = $(shell find bench cli examples include python src tests -regex '.*\.\(c\|h\|cu\|cuh\)')

.PHONY: all configure cuda wheel demo test test-c test-sanitized test-threads test-faults \
	test-cluster test-install test-spark-3 fuzz bench compare tools lint format install clean

all: configure
	@cmake --build $(BUILD) --parallel $(JOBS) --target covey covey_command covey_python

configure:
	@scripts/setup.sh build $(DEPS)
	@[ "$$(cat $(BUILD)/deps 2>/dev/null)" = "$(DEPS)$(MPI_HOME)" ] || \
		rm -rf $(BUILD)/CMakeCache.txt $(BUILD)/CMakeFiles
	@cmake -S . -B $(BUILD) -DCOVEY_TESTS=ON -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
		$(FIND) $(if $(MPI_HOME),-DMPI_HOME="$(MPI_HOME)") $(CMAKE_FLAGS)
	@echo "$(DEPS)$(MPI_HOME)" >$(BUILD)/deps

cuda:
	@JOBS=$(JOBS) scripts/cuda.sh $(DEPS) $(BUILD) .cuda $(CMAKE_FLAGS)

wheel:
	@scripts/wheel.sh $(DEPS) $(BUILD) $(CUDA)

demo: all
	@scripts/demo.sh $(BUILD)/covey $(BUILD)/demo

test: test-c
	@scripts/setup.sh test $(DEPS)
	scripts/test.sh $(BUILD)

test-c: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	cd $(BUILD) && ctest --output-on-failure --parallel $(JOBS)

test-sanitized:
	$(MAKE) test-c BUILD=$(BUILD)-sanitized CMAKE_FLAGS="$(CMAKE_FLAGS) -DCOVEY_SANITIZE=ON"

test-threads:
	@$(MAKE) configure BUILD=$(BUILD)-threads CMAKE_FLAGS="$(CMAKE_FLAGS) -DCOVEY_SANITIZE_THREADS=ON"
	@cmake --build $(BUILD)-threads --parallel $(JOBS) --target threaded_tests
	cd $(BUILD)-threads && ctest --output-on-failure --parallel $(JOBS)

test-faults: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@scripts/setup.sh test $(DEPS)
	COVEY_BUILD=$(BUILD) COVEY_TEST_FAULTS=1 .venv/bin/python -m pytest --timeout 3600 -s \
		tests/cli/test_fault_sweep.py tests/cli/test_large_groups.py \
		tests/python/test_torch_engine.py \
		tests/python/frameworks/test_framework_faults.py tests/python/test_horovod_faults.py \
		tests/cli/test_mix_every.py tests/python/test_local_steps_faults.py \
		-k "$(TESTS)"

test-cluster: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@scripts/setup.sh test $(DEPS)
	@scripts/setup.sh cluster $(DEPS)
	COVEY_BUILD=$(BUILD) COVEY_TEST_CLUSTER=1 .venv/bin/python -m pytest tests/cluster

test-install: all
	@scripts/setup.sh test $(DEPS)
	@scripts/setup.sh build system
	COVEY_BUILD=$(BUILD) COVEY_TEST_INSTALL=1 .venv/bin/python -m pytest tests/python/test_install.py

test-spark-3: all
	@scripts/setup.sh test $(DEPS)
	tests/python/spark/on_spark_3.sh $(BUILD)

fuzz: all
	@scripts/setup.sh fuzz $(DEPS)
	@$(MAKE) configure BUILD=$(BUILD)-fuzz \
		CMAKE_FLAGS="-DCMAKE_C_COMPILER=clang-14 -DCOVEY_SANITIZE=ON -DCOVEY_FUZZ=ON -DCOVEY_MPI=OFF"
	@cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzzers
	@tests/fuzz/run.sh $(BUILD)/covey $(BUILD)-fuzz $(FUZZ_RUNS) $(FUZZ_SEED)

bench: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@scripts/setup.sh bench $(DEPS)
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.page $(BENCH)

.PHONY: gpu-programs gpu-kit gpu-ready test-gpu bench-gpu
gpu-programs: all cuda
	@cmake --build $(BUILD) --parallel $(JOBS) --target cuda_programs

gpu-kit: gpu-programs
	@python3 -B scripts/bundle/gpu_kit.py --environment .env $(BUILD)

# A kit that has been brought from another machine takes the place of a build.
gpu-ready:
	@[ -d $(BUILD)/gpu-kit ] && [ ! -f $(BUILD)/CMakeCache.txt ] || $(MAKE) gpu-programs

WITHIN = COVEY_BUILD=$(BUILD) $(PYTHON) scripts/gpu/within.py $(PYTHON)

test-gpu: gpu-ready
	COVEY_TEST_GPU=1 $(WITHIN) -m pytest tests/gpu -n $(JOBS) --maxprocesses 12 --dist worksteal \
		--durations 5 -k "$(TESTS)"

bench-gpu: gpu-ready
	$(WITHIN) -m bench.gpu $(BENCH)

compare: all
	@scripts/setup.sh test $(DEPS)
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.graph.compare_pyg
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.embedding.compare_optimizers
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.python.compare_horovod
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.boost.compare_xgboost
	COVEY_BUILD=$(BUILD) .venv/bin/python -m bench.python.compare_spark

tools:
	@scripts/setup.sh test $(DEPS)
	@scripts/setup.sh lint $(DEPS)

lint: configure tools
	@echo clang-format; clang-format-14 --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/python scripts/structure.py
	@echo clang-tidy; printf '%s\n' $(filter %.c %kernels.cu,$(C_FILES)) | \
		xargs -P $(JOBS) -n 1 clang-tidy-14 --quiet -p $(BUILD) --extra-arg=-fno-caret-diagnostics \
		--extra-arg=-Wno-unknown-warning-option

format: tools
	@clang-format-14 -i $(C_FILES)
	.venv/bin/ruff format .

install: all
ifeq ($(CUDA),off)
	@rm -f $(BUILD)/libcovey_cuda.so
else
	@if [ $(CUDA) = on ] || [ -d .cuda ] || scripts/setup.sh nvcc >/dev/null; then $(MAKE) cuda; fi
endif
	cmake --install $(BUILD) --prefix "$(PREFIX)"

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-threads $(BUILD)-fuzz $(BUILD)-lint
