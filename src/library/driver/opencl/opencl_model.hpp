#pragma once

#include <optional>

#include "library/driver/driver.hpp"
#include "library/driver/opencl/opencl_discovery.hpp"

namespace plimsoll::detail::ocl {

/// What blocks are made of, best first.
enum class Model : std::uint8_t { usm, system_svm, fine_svm, coarse_svm, device_address, buffers };

/// Commands name memory by buffer and offset.
constexpr bool uses_buffers(Model model) { return model == Model::device_address || model == Model::buffers; }

constexpr std::size_t chunk_alignment = 256;

/// OpenCL aligns addresses to 128 bytes at most, so a chunk is cut from a larger allocation.
constexpr std::size_t padding_bytes(Model model) { return model == Model::buffers ? 0 : chunk_alignment; }

/// What PLIMSOLL_OPENCL_MEMORY asks for. Throws if it is no model.
std::optional<Model> forced_model();

/// A device as Plimsoll uses it.
struct Description {
  Facts facts;
  Model model = Model::buffers;
  DeviceInfo info{};
  Capabilities capabilities{};
};

/// Throws if the device lacks the model that is forced.
Description describe(const Facts& facts, unsigned index, std::optional<Model> forced);

}  // namespace plimsoll::detail::ocl
