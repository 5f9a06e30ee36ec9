#pragma once

#include <atomic>
#include <memory>

#include "library/driver/opencl/opencl_context.hpp"

namespace plimsoll::detail::ocl {

/// The bytes that Plimsoll holds on one device, in all contexts. Runtimes allocate lazily and do not tell
/// what is free, so without this count a device would run out at some later launch.
using Ledger = std::atomic<std::size_t>;

/// A context's allocations. A chunk's handle is its buffer, or the pointer that the runtime gave.
/// Thread-safe.
class Memory {
 public:
  Memory(std::shared_ptr<const Context> context, Ledger& ledger) noexcept
      : context_{std::move(context)}, ledger_{ledger} {}

  [[nodiscard]] std::size_t free_bytes() const noexcept;
  void take(Chunk& chunk);
  void give_back(const Chunk& chunk) noexcept;
  [[nodiscard]] std::shared_ptr<void> allocate_staging(std::size_t bytes) const;

 private:
  void charge(std::size_t bytes);
  [[nodiscard]] void* allocate(std::size_t bytes, ChunkKind kind) const;
  [[nodiscard]] void* allocate_usm(std::size_t bytes, ChunkKind kind, Int& status) const;
  [[nodiscard]] Address address_for(const Chunk& chunk) const;
  void make_real(const Chunk& chunk) const;

  std::shared_ptr<const Context> context_;
  Ledger& ledger_;
};

}  // namespace plimsoll::detail::ocl
