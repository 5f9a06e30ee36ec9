#include "library/c_api/boundary.hpp"

using namespace plimsoll::c_api;

// NOLINTBEGIN(readability-identifier-naming)
struct plimsoll_view {
  plimsoll::detail::RawView value;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using plimsoll::detail::HostData;
using plimsoll::detail::RawBuffer;

plimsoll::BufferOptions convert(const plimsoll_buffer_options* given) {
  const auto theirs = read_struct(given);
  return {theirs.label != nullptr ? theirs.label : "", choice_of(theirs.strict, "strict")};
}

plimsoll::detail::RawView open_view(const plimsoll_buffer* buffer, const plimsoll::Stream* stream,
                                    plimsoll_access access, plimsoll::Part part, plimsoll_block* block,
                                    const void* caller) {
  plimsoll_block& result = required(block, "block");
  if (access < PLIMSOLL_READ)
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument, "the access is not set");
  const auto intent = enumerator(access, plimsoll::detail::Intent::read_write, "access");
  auto raw = required(buffer, "buffer").value.open(stream, intent, part, {.caller = caller});
  result = block_for_c(raw.block());
  return raw;
}

}  // namespace

plimsoll_status plimsoll_buffer_take(void* data, size_t bytes, plimsoll_task release,
                                     const plimsoll_buffer_options* options, plimsoll_buffer** buffer) {
  return create(buffer, "buffer", [&] {
    // After a failure the memory is still the caller's.
    const auto owner = std::make_shared<std::shared_ptr<void>>();
    auto* run = &required(release, "release");
    RawBuffer raw{data, {bytes}, HostData::owned, owner, convert(options)};
    *owner = {data, run};
    return raw;
  });
}

plimsoll_status plimsoll_buffer_copy_of(const void* data, size_t bytes,
                                        const plimsoll_buffer_options* options, plimsoll_buffer** buffer) {
  return create(buffer, "buffer", [&] {
    const char* start = bytes != 0 ? &required(static_cast<const char*>(data), "data") : nullptr;
    const auto copy = std::make_shared<std::vector<char>>(start, start + bytes);
    return RawBuffer{copy->data(), {bytes}, HostData::owned, copy, convert(options)};
  });
}

plimsoll_status plimsoll_buffer_borrow(const void* data, size_t bytes, const plimsoll_buffer_options* options,
                                       plimsoll_buffer** buffer) {
  return create(buffer, "buffer",
                [&] { return RawBuffer{data, {bytes}, HostData::borrowed, nullptr, convert(options)}; });
}

plimsoll_status plimsoll_buffer_borrow_with_write_back(void* data, size_t bytes,
                                                       const plimsoll_buffer_options* options,
                                                       plimsoll_buffer** buffer) {
  return create(buffer, "buffer", [&] {
    return RawBuffer{data, {bytes}, HostData::borrowed_with_write_back, nullptr, convert(options)};
  });
}

plimsoll_status plimsoll_buffer_adopt(void* pointer, size_t bytes, const plimsoll_stream* stream,
                                      plimsoll_task release, const plimsoll_buffer_options* options,
                                      plimsoll_buffer** buffer) {
  return create(buffer, "buffer", [&] {
    std::function<void()> run;
    if (release != nullptr) run = [=] { release(pointer); };
    return RawBuffer{pointer, {bytes}, stream_of(stream), std::move(run), convert(options)};
  });
}

plimsoll_status plimsoll_buffer_uninitialized(size_t bytes, const plimsoll_stream* stream,
                                              const plimsoll_buffer_options* options,
                                              plimsoll_buffer** buffer) {
  const plimsoll::detail::Site site{.caller = __builtin_return_address(0)};
  return create(buffer, "buffer",
                [&] { return RawBuffer{{bytes}, stream_of(stream), convert(options), site}; });
}

void plimsoll_buffer_destroy(plimsoll_buffer* buffer) { delete buffer; }

plimsoll_status plimsoll_view_open(const plimsoll_buffer* buffer, const plimsoll_stream* stream,
                                   plimsoll_access access, size_t offset, size_t bytes, plimsoll_block* block,
                                   plimsoll_view** view) {
  const void* caller = __builtin_return_address(0);
  return create(view, "view", [&] {
    return open_view(buffer, &stream_of(stream), access, {offset, bytes}, block, caller);
  });
}

plimsoll_status plimsoll_view_open_host(const plimsoll_buffer* buffer, plimsoll_access access, size_t offset,
                                        size_t bytes, plimsoll_block* block, plimsoll_view** view) {
  const void* caller = __builtin_return_address(0);
  return create(view, "view",
                [&] { return open_view(buffer, nullptr, access, {offset, bytes}, block, caller); });
}

void plimsoll_view_close(plimsoll_view* view) { delete view; }

plimsoll_status plimsoll_buffer_prefetch(const plimsoll_buffer* buffer, const plimsoll_stream* stream,
                                         size_t offset, size_t bytes) {
  const plimsoll::detail::Site site{.caller = __builtin_return_address(0)};
  return guarded(
      [&] { required(buffer, "buffer").value.prefetch(&stream_of(stream), {offset, bytes}, site); });
}

plimsoll_status plimsoll_buffer_prefetch_host(const plimsoll_buffer* buffer, size_t offset, size_t bytes) {
  const plimsoll::detail::Site site{.caller = __builtin_return_address(0)};
  return guarded([&] { required(buffer, "buffer").value.prefetch(nullptr, {offset, bytes}, site); });
}

plimsoll_status plimsoll_buffer_write_back(const plimsoll_buffer* buffer) {
  return guarded([&] { required(buffer, "buffer").value.settle(); });
}

plimsoll_status plimsoll_buffer_evict(const plimsoll_buffer* buffer, const plimsoll_device* device) {
  return guarded([&] { required(buffer, "buffer").value.evict(device_of(device)); });
}

plimsoll_status plimsoll_buffer_set_pinned(const plimsoll_buffer* buffer, int is_pinned) {
  return guarded([&] { required(buffer, "buffer").value.set_pinned(is_pinned != 0); });
}

plimsoll_status plimsoll_buffer_set_priority(const plimsoll_buffer* buffer, int priority) {
  return guarded([&] { required(buffer, "buffer").value.set_priority(priority); });
}

plimsoll_status plimsoll_buffer_get_statistics(const plimsoll_buffer* buffer,
                                               plimsoll_buffer_statistics* statistics) {
  return guarded([&] {
    const auto [moves, moved_bytes, spills] = required(buffer, "buffer").value.statistics();
    write_struct<plimsoll_buffer_statistics>({0, moves, moved_bytes, spills},
                                             required(statistics, "statistics"));
  });
}

plimsoll_status plimsoll_set_spilling(const plimsoll_device* device, int is_on,
                                      const plimsoll_spill_options* options) {
  return guarded([&] {
    const auto theirs = read_struct(options);
    const bool is_given = theirs.has_pinned_bytes != 0 || theirs.pinned_bytes != 0;
    device_of(device).set_spilling(
        is_on != 0, {is_given ? std::optional{theirs.pinned_bytes} : std::nullopt, theirs.no_notice == 0});
  });
}
