#include "library/c_api/boundary.hpp"

using plimsoll::c_api::create;
using plimsoll::c_api::guarded;
using plimsoll::c_api::required;

plimsoll_status plimsoll_stream_create(const plimsoll_device* device, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return required(device, "device").value.make_stream(); });
}

plimsoll_status plimsoll_stream_wrap(const plimsoll_device* device, void* native, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return required(device, "device").value.wrap_stream(native); });
}

plimsoll_status plimsoll_stream_raw(const plimsoll_device* device, void* native, plimsoll_stream** stream) {
  return create(stream, "stream", [&] { return required(device, "device").value.raw_stream(native); });
}

void plimsoll_stream_destroy(plimsoll_stream* stream) { delete stream; }

void* plimsoll_stream_native(const plimsoll_stream* stream) {
  return stream != nullptr ? stream->value.native() : nullptr;
}

plimsoll_status plimsoll_stream_synchronize(const plimsoll_stream* stream) {
  return guarded([&] { required(stream, "stream").value.synchronize(); });
}

plimsoll_status plimsoll_stream_wait_for(const plimsoll_stream* stream, const plimsoll_stream* other) {
  return guarded([&] { required(stream, "stream").value.wait_for(required(other, "other").value); });
}

plimsoll_status plimsoll_stream_enqueue(const plimsoll_stream* stream, plimsoll_task task, void* user_data) {
  return guarded([&] {
    required(stream, "stream").value.enqueue([run = &required(task, "task"), user_data] { run(user_data); });
  });
}

plimsoll_status plimsoll_stream_limit_backlog(const plimsoll_stream* stream, size_t submissions) {
  return guarded([&] { required(stream, "stream").value.limit_backlog(submissions); });
}

plimsoll_status plimsoll_stream_pace(const plimsoll_stream* stream, size_t submissions) {
  return guarded([&] { required(stream, "stream").value.pace(submissions); });
}

plimsoll_status plimsoll_graph_pool_create(plimsoll_graph_pool** pool) {
  return create(pool, "pool", [] { return plimsoll::GraphPool{}; });
}

void plimsoll_graph_pool_destroy(plimsoll_graph_pool* pool) { delete pool; }

plimsoll_status plimsoll_graph_pool_attach(plimsoll_graph_pool* pool, const plimsoll_stream* stream) {
  return guarded([&] {
    auto& [value, attachment] = required(pool, "pool");
    // NOLINTNEXTLINE(modernize-make-unique): an attachment cannot be moved.
    attachment.reset(new auto{value.attach(required(stream, "stream").value)});
  });
}

void plimsoll_graph_pool_detach(plimsoll_graph_pool* pool) {
  if (pool != nullptr) pool->attachment.reset();
}
