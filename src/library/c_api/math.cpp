#include <plimsoll/math/vendor.hpp>

#include "library/c_api/boundary.hpp"
#include "library/c_api/math_structs.hpp"
#include "library/device/access.hpp"
#include "library/diagnostics/labels.hpp"

using namespace plimsoll::c_api;

// NOLINTNEXTLINE(readability-identifier-naming)
struct plimsoll_operation {
  struct Parts {
    plimsoll::Stream default_stream;
    plimsoll::math::Operation operation;
  } value;
};

namespace {

namespace math = plimsoll::math;

template <class Handle>
auto& operation_in(Handle* handle) {
  return required(handle, "operation").value.operation;
}

const plimsoll::Stream& stream_for(const plimsoll_operation* operation, const plimsoll_stream* stream) {
  return stream != nullptr ? stream->value : required(operation, "operation").value.default_stream;
}

plimsoll::Stream stream_for(const plimsoll_device* device, const plimsoll_stream* stream) {
  const plimsoll::Device& owner = device_of(device);
  if (stream == nullptr) return owner.default_stream();
  // It refuses a stream of another device.
  (void)plimsoll::detail::Access::ref(stream->value, plimsoll::detail::Access::core(owner));
  return stream->value;
}

void write_needs(const math::Needs& ours, plimsoll_needs* theirs) {
  const char* lasting_name =
      plimsoll::detail::label_text(plimsoll::detail::intern_label(ours.algorithm)).data();
  write_struct<plimsoll_needs>(
      {0, lasting_name, ours.scratch_bytes, ours.state_bytes, ours.alignment, ours.vendor_bytes},
      required(theirs, "needs"));
}

}  // namespace

const char* plimsoll_operation_kind_name(plimsoll_operation_kind kind) {
  return static_cast<unsigned>(kind) <= PLIMSOLL_FFT ? name_of(static_cast<math::Kind>(kind)).data()
                                                     : nullptr;
}

plimsoll_status plimsoll_operation_create(const plimsoll_device* device,
                                          const plimsoll_description* description,
                                          const plimsoll_operation_options* options,
                                          plimsoll_operation** operation) {
  return create(operation, "operation", [&] {
    const plimsoll::Device& owner = device_of(device);
    return plimsoll_operation::Parts{owner.default_stream(),
                                     {owner, description_from(description), options_from(options)}};
  });
}

void plimsoll_operation_destroy(plimsoll_operation* operation) { delete operation; }

plimsoll_status plimsoll_operation_get_needs(const plimsoll_operation* operation, plimsoll_needs* needs) {
  return guarded([&] { write_needs(operation_in(operation).needs(), needs); });
}

plimsoll_status plimsoll_operation_get_algorithm_count(const plimsoll_operation* operation, size_t* count) {
  return guarded([&] { required(count, "count") = operation_in(operation).algorithms().size(); });
}

plimsoll_status plimsoll_operation_get_algorithm(const plimsoll_operation* operation, size_t index,
                                                 plimsoll_needs* needs) {
  return guarded([&] {
    const std::vector<math::Needs> all = operation_in(operation).algorithms();
    if (index >= all.size()) {
      plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument,
                             "there is no algorithm {}: the operation has {}", index, all.size());
    }
    write_needs(all[index], needs);
  });
}

plimsoll_status plimsoll_operation_choose(plimsoll_operation* operation,
                                          const plimsoll_operation_options* options) {
  return guarded([&] { operation_in(operation).choose(options_from(options)); });
}

plimsoll_status plimsoll_operation_run(plimsoll_operation* operation, const plimsoll_stream* stream,
                                       const plimsoll_arguments* arguments,
                                       const plimsoll_workspace* workspace) {
  return guarded([&] {
    operation_in(operation).run(stream_for(operation, stream), arguments_from(arguments),
                                workspace_from(workspace));
  });
}

plimsoll_status plimsoll_operation_get_most_nonzeros(const plimsoll_operation* operation, int64_t* nonzeros) {
  return guarded([&] { required(nonzeros, "nonzeros") = operation_in(operation).most_nonzeros(); });
}

plimsoll_status plimsoll_operation_inspect(plimsoll_operation* operation, const plimsoll_stream* stream,
                                           const plimsoll_arguments* arguments) {
  return guarded(
      [&] { operation_in(operation).inspect(stream_for(operation, stream), arguments_from(arguments)); });
}

plimsoll_status plimsoll_operation_count(plimsoll_operation* operation, const plimsoll_stream* stream,
                                         const plimsoll_arguments* arguments,
                                         const plimsoll_workspace* workspace, int64_t* nonzeros) {
  return guarded([&] {
    int64_t& result = required(nonzeros, "nonzeros");
    result = operation_in(operation).count(stream_for(operation, stream), arguments_from(arguments),
                                           workspace_from(workspace));
  });
}

plimsoll_status plimsoll_operation_get_state_bytes(const plimsoll_operation* operation, size_t* bytes) {
  return guarded([&] { required(bytes, "bytes") = operation_in(operation).state_bytes(); });
}

plimsoll_status plimsoll_operation_values_changed(plimsoll_operation* operation) {
  return guarded([&] { operation_in(operation).values_changed(); });
}

plimsoll_status plimsoll_operation_drop_state(plimsoll_operation* operation) {
  return guarded([&] { operation_in(operation).drop_state(); });
}

plimsoll_status plimsoll_warm_up(const plimsoll_device* device, const plimsoll_stream* stream,
                                 const plimsoll_description* const* like, size_t count) {
  return guarded([&] {
    std::vector<math::Description> descriptions(count);
    for (std::size_t index = 0; index < count; ++index) {
      descriptions[index] = description_from((&required(like, "like"))[index]);
    }
    math::warm_up(stream_for(device, stream), descriptions);
  });
}

plimsoll_status plimsoll_release_handles(const plimsoll_device* device) {
  return guarded([&] { math::release_handles(device_of(device)); });
}

plimsoll_status plimsoll_keep_headroom(const plimsoll_device* device, const plimsoll_stream* stream,
                                       const char* name, plimsoll_task call, void* user_data,
                                       plimsoll_headroom* headroom, plimsoll_hold** hold) {
  return create(hold, "hold", [&] {
    auto* run = &required(call, "call");
    // A bad struct is refused before the call has had its effects.
    if (headroom != nullptr) (void)shared_bytes(*headroom);
    const math::Headroom kept =
        math::keep_headroom(stream_for(device, stream), &required(name, "name"), [&] { run(user_data); });
    if (headroom != nullptr)
      write_struct<plimsoll_headroom>({0, kept.peak_bytes, kept.kept_bytes}, *headroom);
    return kept.charge;
  });
}
