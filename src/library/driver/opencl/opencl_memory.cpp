#include "library/driver/opencl/opencl_memory.hpp"

#include <array>
#include <plimsoll/size.hpp>

#include "library/driver/opencl/opencl_order.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::ocl {
namespace {

/// Addresses that no pointer has. They are not issued again: there are enough for 10^10 chunks.
Address invent_addresses(std::size_t bytes) {
  static std::atomic<Address> next{Address{1} << 60U};
  return next.fetch_add(round_up(bytes + 1, 1_GiB));
}

std::size_t charged_bytes(const Chunk& chunk) { return chunk.kind.is_on_host() ? 0 : chunk.range.bytes; }

void free_allocation(const Context& context, void* handle) noexcept {
  if (uses_buffers(context.model())) {
    quietly(api().clReleaseMemObject, static_cast<cl_mem>(handle));
  } else if (context.model() == Model::usm) {
    quietly(context.extensions().clMemFreeINTEL, context.handle(), handle);
  } else {
    quietly(api().clSVMFree, context.handle(), handle);
  }
}

}  // namespace

std::size_t Memory::free_bytes() const noexcept { return excess(context_->info().total_bytes, held_); }

void Memory::take(Chunk& chunk) {
  const DeviceInfo& info = context_->info();
  if (!info.has(chunk.kind.memory)) {
    fail(ErrorCode::unsupported, "{} lacks this kind of memory, since it uses {}", info.name,
         info.memory_model);
  }
  if (chunk.range.bytes > info.largest_block_bytes) {
    throw DriverOutOfMemory{fmt::format("{} has a cap of {} per allocation, and {} were asked for", info.name,
                                        format_size(info.largest_block_bytes),
                                        format_size(chunk.range.bytes))};
  }
  charge(charged_bytes(chunk));
  ScopeExit refund{[&] { held_ -= charged_bytes(chunk); }};
  chunk.handle = allocate(chunk.range.bytes + padding_bytes(context_->model()), chunk.kind);
  ScopeExit undo{[&] { free_allocation(*context_, chunk.handle); }};
  chunk.range.address = address_for(chunk);
  if (!info.shares_host_memory && !chunk.kind.is_on_host()) force_backing(chunk);
  undo.dismiss();
  refund.dismiss();
}

void Memory::give_back(const Chunk& chunk) noexcept {
  free_allocation(*context_, chunk.handle);
  held_ -= charged_bytes(chunk);
}

void Memory::charge(std::size_t bytes) {
  const DeviceInfo& info = context_->info();
  std::size_t held_bytes = held_;
  do {
    if (const std::size_t left_bytes = excess(info.total_bytes, held_bytes); bytes > left_bytes) {
      throw DriverOutOfMemory{fmt::format("{} has {} left of {}, and {} were asked for", info.name,
                                          format_size(left_bytes), format_size(info.total_bytes),
                                          format_size(bytes))};
    }
  } while (!held_.compare_exchange_weak(held_bytes, held_bytes + bytes));
}

void* Memory::allocate(std::size_t bytes, ChunkKind kind) const {
  cl_context context = context_->handle();
  cl_int status = CL_SUCCESS;
  void* made = nullptr;
  if (context_->model() == Model::usm) {
    made = allocate_usm(bytes, kind, status);
  } else if (context_->model() == Model::buffers) {
    made = call(api().clCreateBuffer, context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  } else if (context_->model() == Model::device_address) {
    constexpr std::array<cl_bitfield, 3> properties{CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, 1, 0};
    made = call(api().clCreateBufferWithProperties, context, properties.data(), CL_MEM_READ_WRITE, bytes,
                nullptr, &status);
  } else {
    const bool is_fine = context_->info().host_accessible || kind.memory == MemoryKind::pinned;
    made = call(api().clSVMAlloc, context, CL_MEM_READ_WRITE | (is_fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0),
                bytes, 0U);
  }
  if (made != nullptr) return made;
  // clSVMAlloc gives no reason.
  if (status != CL_SUCCESS && status != CL_OUT_OF_RESOURCES) raise(status, "an OpenCL allocation");
  throw DriverOutOfMemory{
      fmt::format("{} refused to allocate {}", context_->info().name, format_size(bytes))};
}

void* Memory::allocate_usm(std::size_t bytes, ChunkKind kind, cl_int& status) const {
  const Extensions& usm = context_->extensions();
  cl_context context = context_->handle();
  if (kind.memory == MemoryKind::pinned)
    return call(usm.clHostMemAllocINTEL, context, nullptr, bytes, 0U, &status);
  if (kind.memory != MemoryKind::managed) {
    return call(usm.clDeviceMemAllocINTEL, context, context_->device(), nullptr, bytes, 0U, &status);
  }
  const cl_bitfield start = kind.is_on_host() ? CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL
                                              : CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL;
  const std::array<cl_bitfield, 3> placement{CL_MEM_ALLOC_FLAGS_INTEL, start, 0};
  // Where there is one memory there is nothing to choose, and runtimes need not know these flags.
  const cl_bitfield* properties = context_->info().shares_host_memory ? nullptr : placement.data();
  return call(usm.clSharedMemAllocINTEL, context, context_->device(), properties, bytes, 0U, &status);
}

Address Memory::address_for(const Chunk& chunk) const {
  if (context_->model() == Model::buffers) return invent_addresses(chunk.range.bytes);
  const bool is_buffer = uses_buffers(context_->model());
  return align_up(
      is_buffer ? context_->start_of(static_cast<cl_mem>(chunk.handle)) : address_of(chunk.handle),
      chunk_alignment);
}

void Memory::force_backing(const Chunk& chunk) const {
  try {
    queue_fill(*context_, context_->internal_queue(), chunk, {chunk.range.address, 1}, 0);
    await(end_of(context_->internal_queue()));
  } catch (const Error& error) {
    // Runtimes differ in the status with which a first use says that there is no room.
    throw DriverOutOfMemory{fmt::format("{} could not provide {}: {}", context_->info().name,
                                        format_size(chunk.range.bytes), error.what())};
  }
}

std::shared_ptr<void> Memory::allocate_staging(std::size_t bytes) const {
  if (context_->model() == Model::usm && context_->info().has(MemoryKind::pinned)) {
    return {allocate(bytes, {MemoryKind::pinned}),
            [context = context_](void* pointer) { free_allocation(*context, pointer); }};
  }
  // The one way to page-locked memory that NVIDIA's and AMD's runtimes document.
  const auto buffer = own(create(api().clCreateBuffer, context_->handle(),
                                 CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr),
                          api().clReleaseMemObject);
  void* mapped = create(api().clEnqueueMapBuffer, context_->internal_queue(), buffer.get(), CL_BLOCKING,
                        CL_MAP_READ | CL_MAP_WRITE, std::size_t{0}, bytes, 0U, nullptr, nullptr);
  return {mapped, [context = context_, buffer](void* pointer) {
            attempt([&] {
              submit(api().clEnqueueUnmapMemObject, context->internal_queue(), buffer.get(), pointer);
              checked(api().clFlush, context->internal_queue());
            });
          }};
}

}  // namespace plimsoll::detail::ocl
