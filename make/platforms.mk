# make test-aarch64      cross-builds, and runs the tests under qemu as a Cortex-A57, which is ARMv8.0
# make check-platforms   compiles for Windows and macOS, without linking
#
# docs/platforms.md lists what they need.

ARM := aarch64-unknown-linux-gnu
ARM_LIBRARY = $(TARGET_FOLDER)/$(ARM)/release/libmxnet.so
ARM_ROOT := $(CURDIR)/build/aarch64/root
ARM_PACKAGES := $(ARM_ROOT)/usr/lib/python3/dist-packages
ARM_PYTHON_VERSION = $$(readlink "$(ARM_ROOT)/usr/bin/python3" | tr -cd 0-9.)
QEMU := qemu-aarch64 -cpu cortex-a57 -L $(ARM_ROOT)
ARM_CRATES ?= --workspace
# qemu 7.2 fails an assertion of its own when the child of a fork starts a thread.
BEYOND_QEMU := the_child_of_a_fork_gets_a_new_team a_forked_child_finishes_queued_jobs
OTHER_TARGETS := x86_64-pc-windows-msvc aarch64-apple-darwin

ifneq ($(shell uname -m),aarch64)
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER ?= aarch64-linux-gnu-gcc
endif

.PHONY: test-aarch64 test-aarch64-rust test-aarch64-c test-aarch64-python check-platforms

test-aarch64: test-aarch64-c test-aarch64-python test-aarch64-rust

# In the release profile, because emulated code is slow.
test-aarch64-rust: $(ARM_ROOT)/installed
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$(QEMU)" cargo test --release --locked --target $(ARM) $(ARM_CRATES) \
	  -- $(addprefix --skip ,$(BEYOND_QEMU))

test-aarch64-c: wheel-aarch64 $(ARM_ROOT)/installed
	$(MAKE) -C ctests emulated EMULATOR="$(QEMU)" CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ \
	  LIBRARY="$(ARM_LIBRARY)" WHEEL="$(ARM_PACKAGES)/mxnet" BUILD=../build/aarch64/ctests

# The self-check trains an MLP through the stock frontend.
test-aarch64-python: wheel-aarch64 $(ARM_ROOT)/installed
	python3 -m zipfile --extract dist/*_aarch64.whl "$(ARM_PACKAGES)"
	$(QEMU) "$(ARM_ROOT)/usr/bin/python3" -m mxrs.self_check

$(ARM_ROOT)/installed: tools/arm_sysroot.sh | $(WHEEL_TOOLS)/installed
	tools/arm_sysroot.sh "$(ARM_ROOT)"
	"$(WHEEL_TOOLS)/bin/pip" install --quiet --disable-pip-version-check --upgrade --target "$(ARM_PACKAGES)" \
	  --platform manylinux2014_aarch64 --python-version $(ARM_PYTHON_VERSION) --only-binary :all: mxnet==1.9.1
	@touch "$@"

check-platforms:
	cargo check --locked $(addprefix --target ,$(OTHER_TARGETS))
