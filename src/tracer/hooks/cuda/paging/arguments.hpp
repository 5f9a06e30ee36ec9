#pragma once

#include <boost/container/small_vector.hpp>

#include "tracer/hooks/cuda/hooks.hpp"

namespace plimsoll::tracer::cuda {

using Words = boost::container::small_vector<detail::Address, 128>;

/// A kernel's arguments come as a pointer to each, or packed in a buffer that `extra` names.
struct KernelArguments {
  cu::Handle kernel = nullptr;
  void* const* each = nullptr;
  void* const* extra = nullptr;
};

/// Appends the words that are aligned where the kernel reads them. A driver before CUDA 12.4 tells of none.
void add_words(Words& words, const KernelArguments& arguments);
/// Call before kernels end, because others may get their handles.
void forget_kernel_layouts();

}  // namespace plimsoll::tracer::cuda
