PYTHON := /usr/bin/python3
VENV := .venv/bin
NEED := scripts/need
CFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror

RUN_PACKAGES := python3 python3-bpfcc python3-daemon python3-ujson gcc libc6-dev
TEST_PACKAGES := python3-venv clang-format git strace procps util-linux
C_SOURCES := $(wildcard bpf/*.[ch] libebph/*.[ch] demo/*.c tests/programs/*.[ch])
PROGRAMS := $(patsubst tests/programs/%.c,build/programs/%,$(wildcard tests/programs/*.c))

.PHONY: help setup packages tools run demo test quick lint format clean

help: ## list these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12

setup: libebph/libebph.so ## install what bin/ needs to run from this checkout

packages:
	@$(NEED) $(RUN_PACKAGES)

libebph/libebph.so: libebph/libebph.c libebph/commands.h | packages
	$(CC) $(CFLAGS) $(WARNINGS) -fPIC -shared -Wl,-Bsymbolic-functions -o $@ $<

run: setup ## watch the whole host, in the foreground
	bin/ebphd run

demo: setup build/anomaly ## train two programs and provoke anomalies, on a scratch root
	@$(PYTHON) demo/demo.py build/anomaly

build/anomaly: demo/anomaly.c | packages
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -o $@ $<

# These make every call themselves, so that a test knows each one.
build/programs/play build/programs/i386: CFLAGS += -static -nostdlib -fno-stack-protector
build/programs/i386: CFLAGS += -m32
build/programs/%: tests/programs/%.c | packages
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -D_GNU_SOURCE -pthread -o $@ $<

.venv/ready: requirements-dev.txt | packages
	@$(NEED) python3-venv
	$(PYTHON) -m venv --system-site-packages .venv
	$(VENV)/pip install --quiet --requirement $<
	@touch $@

tools: setup .venv/ready build/anomaly $(PROGRAMS)
	@$(NEED) $(TEST_PACKAGES)

test: lint ## every check and test
	$(VENV)/pytest

quick: tools ## the unit tests and the core of the live ones
	$(VENV)/pytest tests/unit tests/live/test_detection.py tests/live/test_equivalence.py

lint: tools ## ruff, mypy and clang-format
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	clang-format --dry-run --Werror $(C_SOURCES)

format: tools ## lay out the Python and the C
	$(VENV)/ruff check --select I --fix --quiet
	$(VENV)/ruff format
	clang-format -i $(C_SOURCES)

clean: ## remove what was built
	rm -rf build dist .venv .cache libebph/libebph.so *.egg-info
