#pragma once

#include <atomic>
#include <memory>

#include "library/driver/opencl/opencl_context.hpp"

namespace plimsoll::detail::ocl {

/// The bytes that Plimsoll holds on one device, in all contexts. Runtimes allocate lazily and do not tell
/// what is free, so without this count a device would run out at some later launch.
using HeldBytes = std::atomic<std::size_t>;

/// A context's allocations. A chunk's handle is its buffer, or the pointer that the runtime gave.
/// Thread-safe.
class Memory {
 public:
  Memory(std::shared_ptr<const Context> context, HeldBytes& held) noexcept
      : context_{std::move(context)}, held_{held} {}

  [[nodiscard]] std::size_t free_bytes() const noexcept;
  void take(Chunk& chunk);
  void give_back(const Chunk& chunk) noexcept;
  [[nodiscard]] std::shared_ptr<void> allocate_staging(std::size_t bytes) const;

 private:
  void charge(std::size_t bytes);
  [[nodiscard]] void* allocate(std::size_t bytes, ChunkKind kind) const;
  [[nodiscard]] void* allocate_usm(std::size_t bytes, ChunkKind kind, cl_int& status) const;
  [[nodiscard]] Address address_for(const Chunk& chunk) const;
  void force_backing(const Chunk& chunk) const;

  std::shared_ptr<const Context> context_;
  HeldBytes& held_;
};

}  // namespace plimsoll::detail::ocl
