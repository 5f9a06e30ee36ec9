#include <atomic>
#include <chrono>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

std::atomic<bool> callbacks_are_over{false};

nb::dict describe(const DeviceInfo& info) {
  nb::list kinds;
  for (const MemoryKind kind : info.kinds) kinds.append(static_cast<int>(kind));
  nb::dict fields;
  fields["name"] = info.name;
  fields["vendor"] = to_text(info.vendor);
  fields["product"] = to_text(info.product);
  fields["total_bytes"] = info.total_bytes;
  fields["page_bytes"] = info.page_bytes;
  fields["maps_pages"] = info.maps_pages;
  fields["has_pointers"] = info.has_pointers;
  fields["host_accessible"] = info.host_accessible;
  fields["captures_graphs"] = info.captures_graphs;
  fields["is_gpu"] = info.is_gpu;
  fields["shares_host_memory"] = info.shares_host_memory;
  fields["uses_host_pointers"] = info.uses_host_pointers;
  fields["largest_block_bytes"] = info.largest_block_bytes;
  fields["memory_model"] = info.memory_model;
  fields["kinds"] = kinds;
  return fields;
}

nb::dict describe(const Statistics& statistics) {
  nb::dict fields;
  fields["budget_bytes"] = statistics.budget_bytes;
  fields["held_bytes"] = statistics.held_bytes;
  fields["live_bytes"] = statistics.live_bytes;
  fields["cached_bytes"] = statistics.cached_bytes;
  fields["waiting_bytes"] = statistics.waiting_bytes;
  fields["stranded_bytes"] = statistics.stranded_bytes;
  fields["graph_bytes"] = statistics.graph_bytes;
  fields["reserved_bytes"] = statistics.reserved_bytes;
  fields["outside_bytes"] = statistics.outside_bytes;
  fields["peak_live_bytes"] = statistics.peak_live_bytes;
  fields["peak_held_bytes"] = statistics.peak_held_bytes;
  fields["live_blocks"] = statistics.live_blocks;
  fields["metadata_bytes"] = statistics.metadata_bytes;
  fields["pages_moved"] = statistics.pages_moved;
  fields["mapping_calls"] = statistics.mapping_calls;
  fields["overflow_bytes"] = statistics.overflow_bytes;
  fields["overflows"] = statistics.overflows;
  fields["spills"] = statistics.spills;
  fields["spilled_bytes"] = statistics.spilled_bytes;
  fields["sleeping_bytes"] = statistics.sleeping_bytes;
  return fields;
}

nb::list holders_of(const Device& device) {
  nb::list holders;
  for (const Holder& holder : without_gil([&] { return device.holders(); })) {
    holders.append(nb::make_tuple(to_text(holder.label), holder.live_bytes, holder.live_blocks));
  }
  return holders;
}

nb::tuple list_devices() {
  const DeviceList list = without_gil(Device::list);
  nb::list devices;
  nb::dict unavailable;
  for (const DeviceInfo& info : list.devices) devices.append(describe(info));
  for (const auto& [name, reason] : list.unavailable) unavailable[to_text(name)] = to_text(reason);
  return nb::make_tuple(devices, unavailable);
}

/// With a queue, `name` is its driver's.
Device open_device(std::string_view name, std::optional<std::uintptr_t> queue,
                   std::optional<std::string_view> budget, std::size_t initial_bytes,
                   std::optional<bool> debug, std::optional<bool> map_pages) {
  const DeviceOptions options{.budget = budget ? std::optional{Budget::parse(*budget)} : std::nullopt,
                              .initial_bytes = initial_bytes,
                              .debug = debug,
                              .map_pages = map_pages};
  return queue ? Device::open_for_queue(name, to_pointer(*queue), options) : Device::open(name, options);
}

std::uintptr_t allocate_on(const Device& device, std::size_t bytes, const HeldStream& stream,
                           const OptionRow& options) {
  return to_address(device.allocate(bytes, *stream, options_of(options), {}));
}

void deallocate_on(const Device& device, std::uintptr_t pointer, const HeldStream& stream) {
  const auto free = [&] { device.deallocate(to_pointer(pointer), *stream); };
  throw_misuse_of(std::cref(free));
}

void deallocate_after_all_on(const Device& device, std::uintptr_t pointer) {
  const auto free = [&] { device.deallocate_after_all(to_pointer(pointer)); };
  throw_misuse_of(std::cref(free));
}

/// The user's callable stays on the Python side, so the library never drops a Python object. `dispatcher` is
/// always the same function, or None.
void report_pressure(const Device& device, nb::handle dispatcher) {
  const auto ask_python = [dispatcher, name = device.info().name](const Shortage& shortage) {
    if (callbacks_are_over) return false;
    const WithGil acquired;
    try {
      return nb::cast<bool>(call_python(dispatcher, name, shortage.requested_bytes, shortage.budget_bytes,
                                        shortage.needed_budget_bytes));
    } catch (nb::python_error& error) {
      error.restore();
      call_or_sleep([&] { PyErr_WriteUnraisable(dispatcher.ptr()); });
      return false;
    }
  };
  PressureCallback callback = dispatcher.is_none() ? PressureCallback{} : ask_python;
  without_gil([&] { device.set_pressure_callback(std::move(callback)); });
}

void bind_streams(nb::module_& module) {
  nb::class_<HeldStream>{module, "Stream"}
      .def(
          "synchronize", [](const HeldStream& stream) { stream->synchronize(); }, Unlocked{})
      .def(
          "wait_for", [](const HeldStream& stream, const HeldStream& other) { stream->wait_for(*other); },
          "other"_a, Unlocked{})
      .def(
          "prefetch",
          [](const HeldStream& stream, std::uintptr_t pointer, std::size_t bytes, bool to_host) {
            stream->prefetch(to_pointer(pointer), bytes, to_host ? Affinity::host : Affinity::device);
          },
          "pointer"_a, "size_bytes"_a, "to_host"_a, Unlocked{})
      .def("native", [](const HeldStream& stream) { return to_address(stream->native()); });

  module.def(
      "make_stream",
      [](const Device& device) { return HeldStream{without_gil([&] { return device.make_stream(); })}; },
      "device"_a);
  module.def(
      "default_stream",
      [](const Device& device) { return HeldStream{without_gil([&] { return device.default_stream(); })}; },
      "device"_a);
  module.def(
      "wrap_stream",
      [](const Device& device, std::uintptr_t native, nb::object owner) {
        return HeldStream{without_gil([&] { return device.wrap_stream(to_pointer(native)); }),
                          std::move(owner)};
      },
      "device"_a, "native"_a, "owner"_a.none());
  module.def(
      "raw_stream",
      [](const Device& device, std::uintptr_t native) {
        return HeldStream{without_gil([&] { return device.raw_stream(to_pointer(native)); })};
      },
      "device"_a, "native"_a);
  // dpctl copies the queue out of such a capsule, so the capsule need own nothing.
  module.def(
      "sycl_queue_capsule",
      [](std::uintptr_t native) { return nb::capsule{to_pointer(native), "SyclQueueRef"}; }, "native"_a);
}

void bind_arenas(nb::module_& module) {
  nb::class_<HeldArena>{module, "Arena"}
      .def(
          "capacity_bytes", [](const HeldArena& arena) { return arena->capacity_bytes(); }, Unlocked{})
      .def("statistics",
           [](const HeldArena& arena) { return describe(without_gil([&] { return arena->statistics(); })); });
}

}  // namespace

AllocateOptions options_of(const OptionRow& row) {
  const auto& [alignment, label, arena, timeout_ns, avoid_stream_waits, kind, prefers_host, read_mostly,
               overflow] = row;
  return {.alignment = alignment,
          .label = label,
          .arena = arena ? &*(**arena) : nullptr,
          .timeout = std::chrono::nanoseconds{timeout_ns},
          .avoid_stream_waits = avoid_stream_waits,
          .kind = static_cast<MemoryKind>(kind),
          .affinity = prefers_host ? Affinity::host : Affinity::device,
          .read_mostly = read_mostly,
          .overflow = overflow};
}

void bind_devices(nb::module_& module) {
  nb::class_<Device> device_class{module, "Device"};
  bind_streams(module);
  bind_arenas(module);
  device_class.def("info", [](const Device& device) { return describe(device.info()); })
      .def("allocate", allocate_on, "size_bytes"_a, "stream"_a, "options"_a, Unlocked{})
      .def("deallocate", deallocate_on, "pointer"_a, "stream"_a, Unlocked{})
      .def("deallocate_after_all", deallocate_after_all_on, "pointer"_a, Unlocked{})
      .def(
          "declare_use",
          [](const Device& device, std::uintptr_t pointer, const HeldStream& stream) {
            device.declare_use(to_pointer(pointer), *stream);
          },
          "pointer"_a, "stream"_a, Unlocked{})
      .def(
          "would_fit",
          [](const Device& device, std::size_t bytes, const OptionRow& options) {
            return device.would_fit(bytes, options_of(options));
          },
          "size_bytes"_a, "options"_a, Unlocked{})
      .def(
          "reserve",
          [](const Device& device, std::size_t bytes) {
            return HeldArena{without_gil([&] { return device.reserve(bytes); })};
          },
          "size_bytes"_a)
      .def("enable_peer_access", &Device::enable_peer_access, "peer"_a, Unlocked{})
      .def(
          "is_same", [](const Device& device, const Device& other) { return device == other; }, "other"_a)
      .def("synchronize", &Device::synchronize, Unlocked{})
      .def("budget_bytes", &Device::budget_bytes, Unlocked{})
      .def(
          "set_budget",
          [](const Device& device, std::string_view budget) { device.set_budget(Budget::parse(budget)); },
          "budget"_a, Unlocked{})
      .def(
          "trim",
          [](const Device& device, std::size_t keep_bytes, bool wait) {
            return device.trim({.keep_bytes = keep_bytes, .wait = wait});
          },
          "keep_bytes"_a, "wait"_a, Unlocked{})
      .def(
          "sleep",
          [](const Device& device, std::string_view label, bool discard) {
            return device.sleep({.label = label, .discard = discard});
          },
          "label"_a, "discard"_a, Unlocked{})
      .def(
          "wake", [](const Device& device, std::string_view label) { device.wake({.label = label}); },
          "label"_a, Unlocked{})
      .def(
          "set_spilling",
          [](const Device& device, bool is_on, std::optional<std::size_t> pinned_bytes, bool notice) {
            device.set_spilling(is_on, {.pinned_bytes = pinned_bytes, .notice = notice});
          },
          "is_on"_a, "pinned_bytes"_a.none(), "notice"_a, Unlocked{})
      .def("report_pressure", report_pressure, "dispatcher"_a.none())
      .def("statistics",
           [](const Device& device) { return describe(without_gil([&] { return device.statistics(); })); })
      .def("holders", holders_of)
      .def("reset_peaks", &Device::reset_peaks, Unlocked{});

  module.def("open_device", open_device, "name"_a, "queue"_a.none(), "budget"_a.none(), "initial_bytes"_a,
             "debug"_a.none(), "map_pages"_a.none(), Unlocked{});
  module.def("list_devices", list_devices);
  module.def("end_callbacks", [] { callbacks_are_over = true; });
}

}  // namespace plimsoll::python
