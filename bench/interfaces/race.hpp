#pragma once

#include <functional>
#include <plimsoll/plimsoll.hpp>
#include <string_view>

#include "race.h"

namespace bench {

using Repeated = std::function<void(std::size_t count)>;

void race_repeated(std::string_view interface, std::string_view name, std::size_t bytes,
                   std::string_view peer, const Repeated& ours, const Repeated& theirs);

/// This is bench_race for C++, where each side does its work once.
template <class Ours, class Theirs>
void race(std::string_view name, std::size_t bytes, std::string_view peer, Ours ours, Theirs theirs) {
  const auto repeated = [](auto& work) {
    return [&work](std::size_t count) {
      while (count-- != 0) work();
    };
  };
  race_repeated("C++", name, bytes, peer, repeated(ours), repeated(theirs));
}

// These two work on the native handle of the stream, which must outlive the result.
BenchPeer cuda_peer(const plimsoll::Stream& stream);
BenchPeer sycl_peer(const plimsoll::Stream& stream);

void race_memory(const plimsoll::Stream& stream, const BenchPeer& peer);
void race_host_math(const plimsoll::Stream& stream);

}  // namespace bench
