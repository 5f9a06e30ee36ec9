#include <plimsoll/recording.hpp>

#include "library/c_api/boundary.hpp"
#include "library/device/access.hpp"

using namespace plimsoll::c_api;

namespace {

plimsoll::DeviceOptions convert(const plimsoll_device_options& theirs) {
  plimsoll::DeviceOptions options{.initial_bytes = theirs.initial_bytes,
                                  .debug = choice_of(theirs.debug, "debug"),
                                  .map_pages = choice_of(theirs.map_pages, "map_pages")};
  if (theirs.budget != nullptr && theirs.budget_bytes != 0) {
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument, "set budget or budget_bytes, not both");
  }
  if (theirs.budget != nullptr) options.budget = plimsoll::Budget::parse(theirs.budget);
  if (theirs.budget_bytes != 0) options.budget = theirs.budget_bytes;
  return options;
}

plimsoll_statistics convert(const plimsoll::Statistics& ours) {
  return {.struct_size = 0,
          .budget_bytes = ours.budget_bytes,
          .held_bytes = ours.held_bytes,
          .live_bytes = ours.live_bytes,
          .cached_bytes = ours.cached_bytes,
          .waiting_bytes = ours.waiting_bytes,
          .stranded_bytes = ours.stranded_bytes,
          .graph_bytes = ours.graph_bytes,
          .reserved_bytes = ours.reserved_bytes,
          .outside_bytes = ours.outside_bytes,
          .peak_live_bytes = ours.peak_live_bytes,
          .peak_held_bytes = ours.peak_held_bytes,
          .live_blocks = ours.live_blocks,
          .metadata_bytes = ours.metadata_bytes,
          .pages_moved = ours.pages_moved,
          .mapping_calls = ours.mapping_calls,
          .overflow_bytes = ours.overflow_bytes,
          .overflows = ours.overflows,
          .spills = ours.spills,
          .spilled_bytes = ours.spilled_bytes,
          .sleeping_bytes = ours.sleeping_bytes};
}

plimsoll_device_info convert(const plimsoll::DeviceInfo& ours) {
  unsigned kinds = 0;
  for (const plimsoll::MemoryKind kind : ours.kinds) kinds |= 1U << static_cast<unsigned>(kind);
  return {.struct_size = sizeof(plimsoll_device_info),
          .name = ours.name.c_str(),
          .vendor = ours.vendor.c_str(),
          .product = ours.product.c_str(),
          .total_bytes = ours.total_bytes,
          .page_bytes = ours.page_bytes,
          .maps_pages = static_cast<int>(ours.maps_pages),
          .has_pointers = static_cast<int>(ours.has_pointers),
          .host_accessible = static_cast<int>(ours.host_accessible),
          .captures_graphs = static_cast<int>(ours.captures_graphs),
          .is_gpu = static_cast<int>(ours.is_gpu),
          .shares_host_memory = static_cast<int>(ours.shares_host_memory),
          .uses_host_pointers = static_cast<int>(ours.uses_host_pointers),
          .kinds = kinds,
          .largest_block_bytes = ours.largest_block_bytes,
          .memory_model = ours.memory_model.c_str()};
}

}  // namespace

plimsoll_status plimsoll_start_recording(const char* path) {
  return guarded([&] { plimsoll::start_recording(&required(path, "path")); });
}

void plimsoll_stop_recording(void) { plimsoll::stop_recording(); }

plimsoll_status plimsoll_visit_devices(plimsoll_device_visitor visitor, void* user_data) {
  return guarded([&] {
    auto& visit = required(visitor, "visitor");
    for (const plimsoll::DeviceInfo& ours : plimsoll::Device::list().devices) {
      const plimsoll_device_info info = convert(ours);
      visit(&info, user_data);
    }
  });
}

plimsoll_status plimsoll_device_open(const char* name, const plimsoll_device_options* options,
                                     plimsoll_device** device) {
  return create(device, "device", [&] {
    return plimsoll::Device::open(name != nullptr ? name : "auto", convert(read_struct(options)));
  });
}

plimsoll_status plimsoll_device_open_for_queue(const char* driver, void* queue,
                                               const plimsoll_device_options* options,
                                               plimsoll_device** device) {
  return create(device, "device", [&] {
    return plimsoll::Device::open_for_queue(&required(driver, "driver"), queue,
                                            convert(read_struct(options)));
  });
}

void plimsoll_device_close(plimsoll_device* device) { delete device; }

plimsoll_status plimsoll_device_get_info(const plimsoll_device* device, plimsoll_device_info* info) {
  return guarded([&] { write_struct(convert(device_of(device).info()), required(info, "info")); });
}

plimsoll_status plimsoll_synchronize(const plimsoll_device* device) {
  return guarded([&] { device_of(device).synchronize(); });
}

plimsoll_status plimsoll_enable_peer_access(const plimsoll_device* device, const plimsoll_device* peer,
                                            int* is_enabled) {
  return guarded([&] {
    int& result = required(is_enabled, "is_enabled");
    result = device_of(device).enable_peer_access(required(peer, "peer").value) ? 1 : 0;
  });
}

plimsoll_status plimsoll_set_budget(const plimsoll_device* device, size_t bytes) {
  return guarded([&] { device_of(device).set_budget(bytes); });
}

plimsoll_status plimsoll_parse_budget(const plimsoll_device* device, const char* text, size_t* bytes) {
  return guarded([&] {
    const auto budget = plimsoll::Budget::parse(&required(text, "text"));
    required(bytes, "bytes") = plimsoll::detail::Access::core(device_of(device)).resolve(budget);
  });
}

plimsoll_status plimsoll_trim(const plimsoll_device* device, size_t keep_bytes, int wait,
                              size_t* released_bytes) {
  return guarded([&] {
    const std::size_t bytes = device_of(device).trim({keep_bytes, wait != 0});
    if (released_bytes != nullptr) *released_bytes = bytes;
  });
}

plimsoll_status plimsoll_sleep(const plimsoll_device* device, const char* label, int discard,
                               size_t* released_bytes) {
  return guarded([&] {
    const std::size_t bytes = device_of(device).sleep({label != nullptr ? label : "", discard != 0});
    if (released_bytes != nullptr) *released_bytes = bytes;
  });
}

plimsoll_status plimsoll_wake(const plimsoll_device* device, const char* label) {
  return guarded([&] { device_of(device).wake({label != nullptr ? label : ""}); });
}

plimsoll_status plimsoll_set_pressure_callback(const plimsoll_device* device,
                                               plimsoll_pressure_callback callback, void* user_data) {
  return guarded([&] {
    const plimsoll::PressureCallback call = [=](const plimsoll::Shortage& shortage) {
      const plimsoll_shortage figures = shortage_for_c(shortage);
      return callback(&figures, user_data) != 0;
    };
    device_of(device).set_pressure_callback(callback != nullptr ? call : nullptr);
  });
}

plimsoll_status plimsoll_get_statistics(const plimsoll_device* device, plimsoll_statistics* statistics) {
  return guarded(
      [&] { write_struct(convert(device_of(device).statistics()), required(statistics, "statistics")); });
}

plimsoll_status plimsoll_visit_holders(const plimsoll_device* device, plimsoll_holder_visitor visitor,
                                       void* user_data) {
  return guarded([&] {
    auto& visit = required(visitor, "visitor");
    for (const plimsoll::Holder& holder : device_of(device).holders()) {
      visit(holder.label.c_str(), holder.live_bytes, holder.live_blocks, user_data);
    }
  });
}

plimsoll_status plimsoll_reset_peaks(const plimsoll_device* device) {
  return guarded([&] { device_of(device).reset_peaks(); });
}

plimsoll_status plimsoll_arena_reserve(const plimsoll_device* device, size_t bytes, plimsoll_arena** arena) {
  return create(arena, "arena", [&] { return device_of(device).reserve(bytes); });
}

plimsoll_status plimsoll_arena_wrap(const plimsoll_device* device, void* pointer, size_t bytes,
                                    plimsoll_arena** arena) {
  return create(arena, "arena", [&] { return device_of(device).wrap_memory(pointer, bytes); });
}

void plimsoll_arena_destroy(plimsoll_arena* arena) { delete arena; }

plimsoll_status plimsoll_arena_get_statistics(const plimsoll_arena* arena, plimsoll_statistics* statistics) {
  return guarded([&] {
    write_struct(convert(required(arena, "arena").value.statistics()), required(statistics, "statistics"));
  });
}
