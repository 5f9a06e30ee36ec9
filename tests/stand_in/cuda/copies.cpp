// Fills, copies and the one kernel that Plimsoll has.

#include <algorithm>
#include <cstdlib>

#include "library/driver/cuda/gather_kernel.hpp"
#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

namespace gather_kernel = detail::gather_kernel;

bool is_pageable(Address address) {
  return region_at(address) == nullptr &&
         std::ranges::none_of(state().contexts, [&](Context& context) { return context.gpu.owns(address); });
}

bool is_host_memory(Address address) {
  const Region* region = region_at(address);
  return region != nullptr ? region->is_on_host() : is_pageable(address);
}

/// Peer access does not cover mappings, and a copy call cannot stage them as it does plain allocations.
bool copies_reach(const Context& context, Address address) {
  const Region* region = region_at(address);
  return region == nullptr || region->owner == &context || region->kind != Region::Kind::mapping ||
         region->users.contains(&context);
}

bool kernels_reach(const Context& context, Address address) {
  const Region* region = region_at(address);
  if (region == nullptr || !copies_reach(context, address)) return false;
  return region->owner == &context || region->kind != Region::Kind::chunk ||
         context.peers.contains(region->owner);
}

/// Reads pageable memory during the call, and blocks when it writes to it or stays on the host.
void submit_copy(Stream& stream, const detail::Copy& copy, StateLock& lock) {
  require(copies_reach(*stream.context, copy.to) && copies_reach(*stream.context, copy.from));
  const bool is_captured = stream.capture() != nullptr;
  const bool blocks = is_pageable(copy.to) || (is_host_memory(copy.to) && is_host_memory(copy.from));
  if (is_captured || blocks || !is_pageable(copy.from)) {
    submit(stream, copy_work(copy));
  } else {
    const auto staged = std::make_shared<std::vector<char>>(copy.total_bytes());
    const Address staging = detail::address_of(staged->data());
    copy_work({staging, copy.from, copy.bytes, copy.count, copy.bytes, copy.from_pitch}).run();
    const Work work = copy_work({copy.to, staging, copy.bytes, copy.count, copy.to_pitch, copy.bytes});
    submit(stream, {[staged, run = work.run] { run(); }, work.accesses});
  }
  describe_node(stream, {.type = cu::node_copy, .to = {copy.to, copy.bytes}, .from = copy.from});
  if (is_captured || !blocks) return;
  SimulatedGpu& gpu = stream.context->gpu;
  const SimulatedGpu::Point end = gpu.end_of(stream.queue);
  lock.unlock();
  gpu.run_to(end);
}

cu::Handle add_text(std::map<cu::Handle, std::unique_ptr<std::string>>& table, std::string_view text) {
  auto owned = std::make_unique<std::string>(text);
  cu::Handle handle = owned.get();
  table[handle] = std::move(owned);
  return handle;
}

}  // namespace

cu::Result cuMemsetD8Async(cu::Pointer address, unsigned char value, std::size_t bytes, cu::Handle stream) {
  return entry([&] {
    require(bytes == 0 || !is_pageable(address));
    submit(stream_of(stream), fill_work({address, bytes}, value));
    describe_node(stream_of(stream), {.type = cu::node_fill, .to = {address, bytes}});
  });
}

cu::Result cuMemcpyAsync(cu::Pointer to, cu::Pointer from, std::size_t bytes, cu::Handle stream) {
  return entry([&](StateLock& lock) { submit_copy(stream_of(stream), {to, from, bytes}, lock); });
}

cu::Result cuMemcpy2DAsync_v2(const cu::Copy2D* copy, cu::Handle stream) {
  return entry([&](StateLock& lock) {
    const auto& [from, to, bytes, count] = *copy;
    for (const std::size_t pitch : {to.pitch, from.pitch}) {
      if (pitch >= bytes && pitch <= max_pitch_bytes) continue;
      stream_of(stream).context->gpu.violate("a 2-D copy has a pitch that no device takes");
      throw Failure{invalid_value};
    }
    // Within a device, pitches that cuMemAllocPitch would not give may be refused. Here odd ones are.
    require(is_host_memory(to.device) || is_host_memory(from.device) || (to.pitch | from.pitch) % 2 == 0);
    submit_copy(stream_of(stream), {to.device, from.device, bytes, count, to.pitch, from.pitch}, lock);
  });
}

cu::Result cuMemcpyPeerAsync(cu::Pointer to, cu::Handle to_context, cu::Pointer from, cu::Handle from_context,
                             std::size_t bytes, cu::Handle stream) {
  return entry([&] {
    if (Capture* capture = stream_of(stream).capture()) ruin(*capture, capture_unsupported);
    const auto is_in = [](Address address, cu::Handle context) {
      const Region* region = region_at(address);
      return region != nullptr && !region->is_on_host() && region->owner == context;
    };
    require(is_in(to, to_context) && is_in(from, from_context));
    submit(stream_of(stream), copy_work({to, from, bytes}));
    ++state().counts.peer_copies;
  });
}

cu::Result cuModuleLoadData(cu::Handle* module, const void* image) {
  return entry([&](StateLock& lock) {
    note_unsafe_call();
    if (std::getenv("CUDA_DISABLE_PTX_JIT") != nullptr) throw Failure{compilation_disabled};
    const std::string_view text{static_cast<const char*>(image)};
    Context& context = current_context();
    *module = text == gather_kernel::source ? &context : add_text(state().modules, text);
    lock.unlock();
    context.gpu.run_all();  // Loading may wait for the whole device.
  });
}

cu::Result cuModuleGetFunction(cu::Handle* kernel, cu::Handle module, const char* name) {
  return entry([&] {
    const auto own = state().modules.find(module);
    const bool is_gather = own == state().modules.end();
    const std::string_view text = is_gather ? std::string_view{gather_kernel::source} : *own->second;
    if (text.find(std::string{".entry "} + name + "(") == std::string_view::npos) throw Failure{not_found};
    *kernel = is_gather ? module : add_text(state().kernels, name);
  });
}

cu::Result cuLaunchKernel(cu::Handle kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/,
                          cu::Handle handle, void** parameters, void** extra) {
  return entry([&] {
    Stream& stream = stream_of(handle);
    if (state().kernels.contains(kernel)) {
      require(grid_x != 0 && block_x != 0);
      launch_programs_kernel(stream, kernel, parameters, extra);
      return;
    }
    if (kernel != stream.context || kernel != &current_context()) throw Failure{invalid_handle};
    require(grid_x != 0 && grid_y != 0 && grid_y <= std::tuple_size_v<gather_kernel::Pieces> && grid_z == 1);
    require(block_x != 0 && block_x <= 1024 && block_y == 1 && block_z == 1 && extra == nullptr);
    for (const auto& [to, from, bytes] :
         std::span{static_cast<const gather_kernel::Piece*>(*parameters), grid_y}) {
      if (kernels_reach(*stream.context, to) && kernels_reach(*stream.context, from)) {
        submit(stream, copy_work({to, from, bytes}));
      } else {
        stream.context->gpu.violate("a kernel used memory that its device cannot reach");
      }
    }
    ++state().counts.kernels;
  });
}

}  // namespace plimsoll::test
