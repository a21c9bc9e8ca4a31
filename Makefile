PYTHON := /usr/bin/python3
VENV := .venv/bin
NEED := scripts/need
CFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror

DAEMON_PACKAGES := python3 python3-bpfcc python3-daemon python3-ujson python3-prometheus-client
DAEMON_PACKAGES += gcc libc6-dev
REPLAY_PACKAGES := python3-numpy python3-matplotlib
INSTALL_PACKAGES := python3-argparse-manpage python3-shtab
RECEIVER_PACKAGES := python3-aiosmtpd python3-trustme
TEST_PACKAGES := $(INSTALL_PACKAGES) clang-format git strace procps util-linux man-db tmux
TEST_PACKAGES += prometheus rsyslog lintian apprise iproute2 $(RECEIVER_PACKAGES)
LOADER_PACKAGES := musl-tools libc6-i386
GUEST_PACKAGES := qemu-system-x86 mmdebstrap busybox-static e2fsprogs kmod xz-utils
ARM64_PACKAGES := qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross
ARM64_PACKAGES += binutils-arm-linux-gnueabihf linux-libc-dev-armhf-cross
# Apache comes without its service, and sshd is only unpacked, so neither is started on the host.
SERVICE_PACKAGES := redis-server postgresql
SERVICE_PACKAGES += apache2-bin libapache2-mod-php php-cli php-sqlite3 php-gd mediawiki
BENCH_PACKAGES := $(SERVICE_PACKAGES) $(RECEIVER_PACKAGES) bpftrace
TRIAL_PACKAGES := $(SERVICE_PACKAGES) nginx-light apache2-utils curl strace
TRIAL_PACKAGES += default-jdk-headless openssh-client libwrap0 procps
PREFIX ?= /usr/local
KERNEL ?= trixie
C_SOURCES := $(wildcard bpf/*.[ch] bpf/*/*.[ch] libebph/*.[ch] demo/*.c bench/*.c tests/programs/*.[ch])
C_SOURCES += $(wildcard tests/programs/loaded/*.c)
PROGRAMS := $(patsubst tests/programs/%.c,build/programs/%,$(wildcard tests/programs/*.c))
PROGRAMS += build/programs/loaded/ready
# The same files for the arm64 guest, with a 32-bit program of its own and without other loaders.
ARM64_FILES := $(filter-out %/i386 %/ready,$(PROGRAMS)) build/programs/arm build/anomaly
ARM64_FILES += build/programs/loaded/bare.so
ARM64_FILES := $(addprefix build/arm64/,$(ARM64_FILES) libebph/libebph.so)

.PHONY: help setup packages arm64-packages tools run demo install uninstall deb image test test-daemon test-live test-others guest-images soak bench trial quick guest docs lint format clean

help: ## list these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12

setup: libebph/libebph.so ## install what bin/ needs to run from this checkout
	@$(NEED) $(REPLAY_PACKAGES)
	@$(MAKE) --silent --no-print-directory vendor/ready || \
	    echo 'Textual could not be fetched, so ebph-top will not start. All else works without it.' >&2

packages:
	@$(NEED) $(DAEMON_PACKAGES)
	@$(PYTHON) -B -c 'import ebph.launch; ebph.launch.check_python()'

libebph/libebph.so build/arm64/libebph/libebph.so: libebph/libebph.c libebph/commands.h | packages
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -fPIC -shared -Wl,-Bsymbolic-functions -o $@ $<

vendor/ready: requirements-top.txt | packages
	@$(NEED) python3-pip
	rm -rf build/vendor
	$(PYTHON) -m pip install --quiet --root-user-action ignore --no-deps --retries 1 --timeout 15 \
	    --target build/vendor --requirement $<
	rm -rf vendor && mv build/vendor vendor
	@touch $@

run: libebph/libebph.so ## watch the whole host, in the foreground
	bin/ebphd run

demo: libebph/libebph.so build/anomaly ## train two programs and provoke anomalies, on a scratch root
	@$(PYTHON) demo/demo.py build/anomaly

install: setup ## install under PREFIX; a running service is restarted
	@$(NEED) $(INSTALL_PACKAGES)
	$(PYTHON) -m installer.install --prefix $(PREFIX) --destdir '$(DESTDIR)'

uninstall: ## undo install, keeping settings, profiles and logs
	$(PYTHON) -m installer.install --prefix $(PREFIX) --destdir '$(DESTDIR)' --remove

deb: setup ## build a Debian package in dist/
	@$(NEED) $(INSTALL_PACKAGES)
	$(PYTHON) -m installer.deb dist

image: setup ## build an OCI image in dist/, from Debian's packages; it takes root
	@$(NEED) $(INSTALL_PACKAGES) mmdebstrap
	$(PYTHON) -m installer.image dist

build/anomaly build/arm64/build/anomaly: demo/anomaly.c | packages
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -o $@ $<

build/micro: bench/micro.c | packages
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -D_GNU_SOURCE -o $@ $<

# These make every call themselves, so that a test knows each one.
build/programs/play build/programs/i386 build/arm64/build/programs/play: CFLAGS += -static -nostdlib -fno-stack-protector
build/programs/i386: CFLAGS += -m32
# Inlined, atoi would call what only glibc 2.38 has, and these also run in Debian 12 guests.
BUILD_PROGRAM = mkdir -p $(@D) && $(CC) $(CFLAGS) $(WARNINGS) -D_GNU_SOURCE -fno-inline -pthread -o $@ $<
build/programs/%: tests/programs/%.c | packages
	$(BUILD_PROGRAM)

arm64-packages:
	@$(NEED) $(ARM64_PACKAGES)

$(ARM64_FILES): private CC := aarch64-linux-gnu-gcc
$(ARM64_FILES): | arm64-packages
build/arm64/build/programs/%: tests/programs/%.c
	$(BUILD_PROGRAM) -Ibuild/arm64

build/arm64/build/programs/play: build/arm64/numbers.h
build/arm64/numbers.h: tests/reference.py ebph/model/calls/tables.py | packages
	mkdir -p $(@D) && $(PYTHON) -m tests.reference > $@.new && mv $@.new $@

build/arm64/build/programs/loaded/bare.so: tests/programs/loaded/bare.c
	$(BUILD_PROGRAM) -fPIC -shared -nostdlib

build/arm64/build/programs/arm: tests/programs/arm.s
	mkdir -p $(@D) && arm-linux-gnueabihf-as -o $@.o $< && arm-linux-gnueabihf-ld -o $@ $@.o

# One program for each kind of loader. Those that a guest lacks are copied, and found in the cwd.
build/programs/loaded/ready: $(addprefix tests/programs/loaded/,caller.c library.c bare.c) | packages
	@$(NEED) $(LOADER_PACKAGES)
	@mkdir -p $(@D)
	cp /lib/ld-musl-x86_64.so.1 /lib32/ld-linux.so.2 /lib32/libc.so.6 $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -o $(@D)/pie $<
	$(CC) $(CFLAGS) $(WARNINGS) -no-pie -o $(@D)/fixed $<
	$(CC) $(CFLAGS) $(WARNINGS) -static-pie -Wl,--no-warnings -o $(@D)/static-pie $<
	$(CC) $(CFLAGS) $(WARNINGS) -m32 -fno-pie -no-pie -nostdlib -o $(@D)/i386 $< /lib32/libc.so.6 \
	    -Wl,--dynamic-linker=ld-linux.so.2,-rpath=.
	musl-gcc $(CFLAGS) $(WARNINGS) -Wl,--dynamic-linker=ld-musl-x86_64.so.1 -o $(@D)/musl $<
	$(CC) $(CFLAGS) $(WARNINGS) -fPIC -shared -o $(@D)/library.so $(word 2,$^)
	$(CC) $(CFLAGS) $(WARNINGS) -fPIC -shared -nostdlib -o $(@D)/bare.so $(word 3,$^)
	@touch $@

.venv/ready: requirements-dev.txt requirements-top.txt | packages
	@$(NEED) python3-venv
	$(PYTHON) -m venv --system-site-packages .venv
	$(VENV)/pip install --quiet --requirement $<
	@touch $@

tools: setup .venv/ready build/anomaly build/micro $(PROGRAMS) $(ARM64_FILES)
	@$(NEED) $(TEST_PACKAGES) $(GUEST_PACKAGES)

# The live tests mostly wait, so the others run beside them. The guests take two cores to themselves.
test: lint ## every check and test
	@$(MAKE) --jobs 3 --keep-going --output-sync --no-print-directory \
	    test-daemon test-live test-others guest-images
	$(VENV)/pytest -m "not soak" tests/guest

test-daemon:
	$(VENV)/pytest -m "not soak" tests/live/daemon

test-live:
	$(VENV)/pytest -m "not soak" tests/live --ignore tests/live/daemon

test-others:
	MAKEFLAGS= $(VENV)/pytest -m "not soak" --ignore tests/live --ignore tests/guest

guest-images:
	printf '%s\n' 6.1 trixie arm64 | xargs --max-args 1 --max-procs 3 $(VENV)/python -m tests.guest.image

soak: tools ## the long tests, which CI leaves out
	$(VENV)/pytest -m soak --timeout 3600

quick: tools ## the unit tests and the core of the live ones
	$(VENV)/pytest tests/unit tests/live/bpf/test_detection.py tests/live/bpf/test_equivalence.py

bench: setup build/micro build/programs/crowd build/programs/play ## measure the cost; ARGS=--help shows how to measure a part
	@$(NEED) $(BENCH_PACKAGES)
	$(PYTHON) -m bench $(ARGS)

build/openssh-server/ready: | packages
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && apt-get -qq -o APT::Sandbox::User=root download openssh-server && dpkg-deb -x *.deb .
	@touch $@

# The other parts have their services in a guest, so they install none here.
TRIAL_PARTS := $(or $(filter services host month coverage,$(subst =, ,$(ARGS))),services host month coverage)
trial: setup ## count false and true incidents on real services; ARGS='--part services' takes 10 minutes
ifneq ($(filter services,$(TRIAL_PARTS)),)
	@$(NEED) $(TRIAL_PACKAGES)
	@$(MAKE) --silent --no-print-directory build/openssh-server/ready
endif
ifneq ($(filter host month coverage,$(TRIAL_PARTS)),)
	@$(NEED) $(INSTALL_PACKAGES) $(GUEST_PACKAGES)
endif
	$(PYTHON) -m bench.trial $(ARGS)

# The command reaches the guest as it was typed, with each $ and quote in it.
unexport RUN
guest: export GUEST_COMMAND := $(value RUN)
guest: tools ## a root shell in a guest, or RUN='command' there; KERNEL is 6.1, 6.12, cgroup1, trixie, sid, arm64, trixie-arm64 or bullseye
	@$(VENV)/python -m tests.guest.machine $(KERNEL) "$$GUEST_COMMAND"

docs: packages ## write docs/commands.md and docs/settings.md from the code
	$(PYTHON) -m scripts.reference

lint: tools ## ruff, mypy, the layout of imports, and clang-format
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/lint-imports --no-logo
	clang-format --dry-run --Werror $(C_SOURCES)

format: tools ## lay out the Python and the C
	$(VENV)/ruff check --select I,F401 --fix --quiet
	$(VENV)/ruff format
	clang-format -i $(C_SOURCES)

clean: ## remove what was built
	rm -rf build dist vendor .venv .cache libebph/libebph.so *.egg-info
