#pragma once

#include <functional>

#include "inject/cuda/hooks.hpp"

/// What the life of a context means for memory. Both make the program's call through the tracker.
namespace plimsoll::inject::cuda {

/// From now on the driver's figures for the device are sampled.
Status begin_context(const Next& next, const cu::Handle* made, cu::Device ordinal);

enum class Ending : std::uint8_t { release, reset, destruction };
Status end_context(const Next& next, cu::Handle context, Ending ending,
                   const std::function<bool()>& has_ended);

}  // namespace plimsoll::inject::cuda
