# The front door. CMakePresets.json holds the build settings; PRESET=debug, asan or tsan picks another.
PRESET ?= release
PROGRAMS ?= postern
BUILD := build/$(PRESET)
export POSTERN_BINARY := $(CURDIR)/$(BUILD)/postern
# Huge pages save the compiler most of its page faults, and ccache's depend mode a preprocessor run.
COMPILE := GLIBC_TUNABLES=glibc.malloc.hugetlb=1 CCACHE_DEPEND=1 cmake --build

.PHONY: build build-all package test-package probe-image demo cluster-demo test test-tools previous test-upgrade fuzz soak bench lint docs format clean

build: $(BUILD)/build.ninja
	@scripts/install-packages.sh build
	$(COMPILE) $(BUILD) --target $(PROGRAMS)

build-all: $(BUILD)/build.ninja
	@scripts/install-packages.sh build
	$(COMPILE) $(BUILD)

$(BUILD)/build.ninja:
	@scripts/install-packages.sh build
	cmake --preset $(PRESET)

package: build
	@scripts/install-packages.sh demo package
	python3 scripts/deb_package.py $(BUILD) build
	python3 scripts/oci_image.py $(BUILD)/postern build/postern-image.tar

# Too slow for CI.
test-package: build
	@scripts/install-packages.sh demo package test-package
	python3 -m tests.installed

probe-image: build
	@scripts/install-packages.sh demo
	python3 scripts/probe_image.py $(BUILD)/postern build/postern-probe.tar

demo: build
	@scripts/install-packages.sh demo
	python3 -m tests.demo

cluster-demo: build
	@scripts/install-packages.sh demo cluster
	python3 -m tests.lab.demo

# tests/plan.py says which tests run against which build.
test:
	$(MAKE) build-all PRESET=asan
	$(MAKE) build-all PRESET=tsan
	$(MAKE) build PRESET=release PROGRAMS="postern postern-swarm postern-swarm-server"
	$(MAKE) test-tools
	ctest --test-dir build/asan --output-on-failure
	ctest --test-dir build/tsan --output-on-failure
	python3 fuzz/run.py --runs 500 build/asan/postern-fuzz
	python3 -m tests.run --short --every-build

test-tools:
	@scripts/install-packages.sh demo test cluster
	python3 -m tests.lab.tools

# The last release, from this repository's history.
PREVIOUS_COMMIT := 896b2149f662e0b36b52d0221bca4f4232dc0ce2
PREVIOUS ?= build/previous/postern
previous: build/previous/postern
build/previous/postern: build/previous/$(PREVIOUS_COMMIT)/build/release/postern
	cp $< $@
build/previous/%/build/release/postern:
	mkdir -p build/previous/$*
	git archive --output build/previous/$*.tar $*
	tar -xf build/previous/$*.tar -C build/previous/$*
	$(MAKE) -C build/previous/$* build PRESET=release

test-upgrade: build $(PREVIOUS)
	@scripts/install-packages.sh demo cluster
	PREVIOUS=$(abspath $(PREVIOUS)) python3 -m unittest -v tests.test_upgrade

# Too slow for CI, and needs root. SOAK and IN_MEMORY take options, such as "--agents 200 --streams 4000".
soak: build test-tools
	$(COMPILE) $(BUILD) --target postern-swarm postern-swarm-server postern-load
	python3 -m tests.soak $(SOAK)
	python3 -m tests.soak.in_memory $(IN_MEMORY)
	python3 -m tests.soak.offline
	python3 -m tests.run --long

SECONDS_EACH ?= 600
fuzz:
	@scripts/install-packages.sh build demo
	cmake --preset fuzz
	$(COMPILE) build/fuzz --target postern-fuzz
	python3 fuzz/run.py --seconds $(SECONDS_EACH) $(if $(RESUME),,--afresh) \
	    build/fuzz/postern-fuzz $(TARGETS)

bench: build-all $(PREVIOUS)
	@scripts/install-packages.sh demo bench
	failed=0; for part in bench bench.recovery bench.podnet bench.relay bench.threads \
	    bench.gateway bench.tenant bench.scale bench.calls bench.traffic bench.crowd; do \
	  python3 -m $$part --previous $(PREVIOUS) || failed=1; done; exit $$failed

# INCLUDES=all looks for missing includes outside the library too.
lint:
	@scripts/install-packages.sh build lint
	cmake --preset lint
	scripts/lint.sh build/lint $(if $(INCLUDES),--all)

# With no HOME, the page gives root's data directory.
docs: build
	env -u HOME $(POSTERN_BINARY) man-page --format markdown >docs/reference/commands.md

format:
	@scripts/install-packages.sh lint
	git ls-files -z '*.cc' '*.h' | xargs -0 clang-format-19 -i

clean:
	rm -rf build
