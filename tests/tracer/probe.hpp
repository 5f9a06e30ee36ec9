#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

/// Has the tracer record an allocation of `bytes` with the caller's stack, without any driver.
void probe(std::uint64_t bytes);
/// The same, and prints a line: `bytes`, and the addresses that glibc's backtrace finds from the caller
/// outwards.
void probe_and_print(std::uint64_t bytes);
}
#pragma GCC visibility pop
