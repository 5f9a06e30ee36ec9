#include "library/driver/opencl/opencl_arguments.hpp"

#include <algorithm>
#include <plimsoll/size.hpp>

#include "library/driver/opencl/opencl_order.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::ocl {
namespace {

template <class Value>
void set_value(Handle kernel, Uint index, Value value) {
  checked(api().set_argument, kernel, index, sizeof value, static_cast<const void*>(&value));
}

/// Otherwise a runtime need provide only the allocations that are arguments. The program cannot say so
/// itself, as it does not choose whether its blocks are USM.
void let_follow_pointers(Handle kernel) {
  constexpr Uint yes = 1;
  // A runtime refuses the kinds that it lacks.
  for (const Uint kind : {kernel_follows_host_usm, kernel_follows_own_usm, kernel_follows_shared_usm})
    quietly(api().kernel_set_info, kernel, kind, sizeof yes, static_cast<const void*>(&yes));
}

Owned build_probe(const Context& context) {
  const char* source =
      "kernel void probe(global ulong* words, ulong last) {"
      "  words[1] = (ulong)(size_t)words;"
      "  words[last] = words[0];"
      "}";
  const Owned program =
      own(create(api().program_create, context.handle(), 1U, &source, nullptr), api().program_release);
  Handle device = context.device();
  checked(api().program_build, program.get(), 1U, &device, "", nullptr, nullptr);
  return own(create(api().kernel_create, program.get(), "probe"), api().kernel_release);
}

}  // namespace

Owned Arguments::bind(Handle kernel, Uint index, Range room, const std::optional<Chunk>& chunk) const {
  const Model model = context_->model();
  const void* pointer = pointer_to(room.address);
  if (pointer == nullptr) {
    set_value(kernel, index, Handle{});
  } else if (const auto pages = host_pages_->find(room.address)) {
    return bind_buffer(kernel, index, room, *pages);
  } else if (chunk && model == Model::buffers) {
    return bind_buffer(kernel, index, room, *chunk);
  } else if (chunk && model == Model::device_address) {
    checked(context_->extensions().address_set_argument, kernel, index, room.address);
  } else if (model == Model::usm && (chunk || context_->classify(room.address) != ForeignMemory::unknown)) {
    checked(context_->extensions().usm_set_argument, kernel, index, pointer);
    let_follow_pointers(kernel);
  } else if (chunk || context_->info().uses_host_pointers) {
    checked(api().svm_set_argument, kernel, index, pointer);
  } else {
    fail(ErrorCode::invalid_argument,
         "the kernels of {} cannot reach {}: it is in none of its blocks or shared ranges",
         context_->info().name, pointer);
  }
  return nullptr;
}

Owned Arguments::bind_buffer(Handle kernel, Uint index, Range room, const Chunk& chunk) const {
  const Region region{room.address - chunk.range.address,
                      std::clamp<Size>(room.bytes, 1, chunk.range.end() - room.address)};
  if (region.offset == 0) {
    set_value(kernel, index, chunk.handle);
    return nullptr;
  }
  if (const std::size_t alignment = context_->facts().sub_buffer_alignment; region.offset % alignment != 0) {
    fail(ErrorCode::invalid_argument,
         "a kernel's argument on {} must be aligned to {} bytes, and this one is {} past that: align it, or "
         "give the kernel an offset",
         context_->info().name, alignment, region.offset % alignment);
  }
  Owned part = own(create(api().sub_buffer_create, chunk.handle, read_write, buffer_region, &region),
                   api().buffer_release);
  set_value(kernel, index, part.get());
  return part;
}

std::shared_ptr<void> Arguments::reach(Range range) {
  if (context_->info().uses_host_pointers) return nullptr;
  if (const std::size_t most_bytes = context_->facts().most_bytes; range.bytes > most_bytes) {
    fail(ErrorCode::unsupported, "it has a cap of {} per buffer", format_size(most_bytes));
  }
  const Owned buffer = own(create(api().buffer_create, context_->handle(), read_write | use_host_pointer,
                                  range.bytes, pointer_to(range.address)),
                           api().buffer_release);
  probe(range, buffer.get());
  host_pages_->add({.range = range, .handle = buffer.get()});
  return {pointer_to(range.address),
          [pages = host_pages_, buffer](void* start) { pages->remove(address_of(start)); }};
}

/// A runtime may give kernels a copy of such a buffer, or its pages at another address. So the kernel's
/// answer is read straight from the pages, without the mapping that would bring a copy up to date.
void Arguments::probe(Range range, Handle buffer) {
  constexpr std::uint64_t token = 0x706C696D736F6C6C;
  constexpr Size one_item = 1;
  auto* words = static_cast<std::uint64_t*>(pointer_to(range.address));
  const std::uint64_t last = (range.bytes / sizeof token) - 1;

  const std::lock_guard lock{probe_mutex_};
  if (!probe_kernel_) probe_kernel_ = build_probe(*context_);
  const ScopeExit wipe{[&] { words[0] = words[1] = words[last] = 0; }};
  words[0] = token;
  set_value(probe_kernel_.get(), 0, buffer);
  set_value(probe_kernel_.get(), 1, last);
  submit(api().launch, context_->chores(), probe_kernel_.get(), 1U, nullptr, &one_item, nullptr);
  await(end_of(context_->chores()));
  if (words[last] != token) fail(ErrorCode::unsupported, "its kernels work on a copy of the host's pages");
  if (words[1] != range.address) {
    fail(ErrorCode::unsupported, "its kernels see the host's pages at another address");
  }
}

}  // namespace plimsoll::detail::ocl
