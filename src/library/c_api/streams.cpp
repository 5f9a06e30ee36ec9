#include "library/c_api/boundary.hpp"

using namespace plimsoll::c_api;

plimsoll_status plimsoll_stream_create(const plimsoll_device* device, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return device_of(device).make_stream(); });
}

plimsoll_status plimsoll_stream_wrap(const plimsoll_device* device, void* native, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return device_of(device).wrap_stream(native); });
}

plimsoll_status plimsoll_stream_raw(const plimsoll_device* device, void* native, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return device_of(device).raw_stream(native); });
}

void plimsoll_stream_destroy(plimsoll_stream* stream) { delete stream; }

void* plimsoll_stream_native(const plimsoll_stream* stream) {
  return stream != nullptr ? stream->value.native() : nullptr;
}

plimsoll_status plimsoll_stream_synchronize(const plimsoll_stream* stream) {
  return guarded([&] { stream_of(stream).synchronize(); });
}

plimsoll_status plimsoll_stream_wait_for(const plimsoll_stream* stream, const plimsoll_stream* other) {
  return guarded([&] { stream_of(stream).wait_for(required(other, "other").value); });
}

plimsoll_status plimsoll_stream_enqueue(const plimsoll_stream* stream, plimsoll_task task, void* user_data) {
  return guarded(
      [&] { stream_of(stream).enqueue([run = &required(task, "task"), user_data] { run(user_data); }); });
}

plimsoll_status plimsoll_stream_limit_backlog(const plimsoll_stream* stream, size_t submissions) {
  return guarded([&] { stream_of(stream).limit_backlog(submissions); });
}

plimsoll_status plimsoll_stream_pace(const plimsoll_stream* stream, size_t submissions) {
  return guarded([&] { stream_of(stream).pace(submissions); });
}

plimsoll_status plimsoll_graph_pool_create(plimsoll_graph_pool** pool) {
  return create(pool, "pool", [] { return plimsoll::GraphPool{}; });
}

void plimsoll_graph_pool_destroy(plimsoll_graph_pool* pool) { delete pool; }

plimsoll_status plimsoll_graph_pool_attach(plimsoll_graph_pool* pool, const plimsoll_stream* stream) {
  return guarded([&] {
    auto& [value, attachment] = required(pool, "pool");
    // NOLINTNEXTLINE(modernize-make-unique): an attachment cannot be moved.
    attachment.reset(new auto{value.attach(stream_of(stream))});
  });
}

void plimsoll_graph_pool_detach(plimsoll_graph_pool* pool) {
  if (pool != nullptr) pool->attachment.reset();
}
