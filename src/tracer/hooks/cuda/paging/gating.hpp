#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "tracer/interpose/gate_lock.hpp"

namespace plimsoll::tracer::cuda {

/// Sorts the driver's functions by the start of their names, so that it also serves for those without a hook.
/// Waits, queries of events and frees are not gated: a closed gate is often waiting for the same work.
constexpr Gating gating_of(std::string_view name) noexcept {
  const auto is_among = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
  };
  if (is_among({"cuLaunchHostFunc", "cuStreamAddCallback", "cuPointer", "cuMemGetAddressRange",
                "cuMemGetHandleForAddressRange", "cuMemPrefetch", "cuMulticastBindAddr", "cuTexObjectCreate",
                "cuTexRefSetAddress", "cuTensorMap", "cuGraphInstantiate", "cuGraphUpload",
                "cuGraphExecUpdate", "cuGraphAdd", "cuCtxDestroy", "cuGreenCtxDestroy",
                "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"}) ||
      name.ends_with("NodeSetParams")) {
    return Gating::waits;
  }
  if (is_among({"cuStreamBegin", "cuStreamEndCapture"})) return Gating::captures;
  return is_among({"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "cuMemBatch", "cuStreamWaitValue",
                   "cuStreamWriteValue", "cuStreamBatchMemOp"})
             ? Gating::submits
             : Gating::none;
}

}  // namespace plimsoll::tracer::cuda
