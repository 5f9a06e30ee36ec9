#pragma once

#include "support/trace/run_heap.hpp"

namespace plimsoll::detail {

/// What the tracer asks about the blocks of the CUDA heaps that the program links. A run with a heap puts
/// tensors there, and the program may treat them as it would memory from cuMemAlloc. Thread-safe.
class LinkedBlocks {
 public:
  struct Found {
    Range range;
    int ordinal = 0;
  };

  /// Returns the live block around an address if it lies in mapped pages, and otherwise an empty range.
  virtual Found block_around(Address address) noexcept = 0;
  /// Makes a handle that RunHeap::import_block takes, and that differs from those with another `serial`.
  virtual bool export_block(Address start, std::uint64_t serial, RunHeap::Handle& handle) noexcept = 0;

 protected:
  LinkedBlocks() = default;
  ~LinkedBlocks() = default;
};

}  // namespace plimsoll::detail

// The tracer finds it by name. It gives null to another release, and its signature never changes.
extern "C" {
PLIMSOLL_API plimsoll::detail::LinkedBlocks* plimsoll_linked_blocks(const char* version) noexcept;
}
