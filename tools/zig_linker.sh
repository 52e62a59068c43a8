#!/bin/sh
# Links against the glibc that ZIG_TARGET names, whichever this machine has.
exec cargo-zigbuild zig cc -- -target "$ZIG_TARGET" "$@"
