#!/bin/sh
# A wrapper for rustc that adds libFuzzer's coverage counters to the crates that read input.
case " $* " in
  *" --crate-name mxrs_cpu "* | *" --crate-name mxrs_derive "* | *" --crate-name mxrs_engine "*) exec "$@" ;;
  *" --crate-name mxrs_"*) ;;
  *) exec "$@" ;;
esac
exec "$@" -C passes=sancov-module \
  -C llvm-args=-sanitizer-coverage-level=3 \
  -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
  -C llvm-args=-sanitizer-coverage-pc-table \
  -C llvm-args=-sanitizer-coverage-trace-compares
