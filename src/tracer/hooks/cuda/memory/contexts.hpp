#pragma once

#include <functional>
#include <optional>

#include "tracer/hooks/cuda/hooks.hpp"

/// What the life of a context means for memory. Both make the program's call through the tracker.
namespace plimsoll::tracer::cuda {

/// From now on the driver's figures for the device are sampled.
Status begin_context(const Next& next, const cu::Handle* made, cu::Device ordinal);

/// `primary_of` is the device whose primary context it is.
Status end_context(const Next& next, cu::Handle context, std::optional<cu::Device> primary_of,
                   const std::function<bool()>& has_ended);

}  // namespace plimsoll::tracer::cuda
