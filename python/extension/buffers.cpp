#include <plimsoll/buffer.hpp>
#include <unordered_set>

#include "memory.hpp"

namespace plimsoll::python {
namespace {

using HeldBuffer = Held<detail::RawBuffer>;
using Elements = std::pair<std::size_t, std::size_t>;
using PythonSite = std::pair<std::string, int>;

/// The library keeps the pointer to the file's name, so names are never forgotten. The GIL guards them.
detail::Site site_at(const PythonSite& site) {
  static auto* const files = new std::unordered_set<std::string>;
  return {{files->insert(site.first).first->c_str(), site.second}};
}

const Stream* stream_or_host(nb::handle stream) {
  return stream.is_none() ? nullptr : &*nb::cast<const HeldStream&>(stream);
}

HeldBuffer buffer_copy_of(const Memory& source, std::size_t element_bytes, std::string_view label,
                          std::optional<bool> strict) {
  const std::size_t bytes = source.block().bytes;
  const std::shared_ptr<void> data{::operator new(bytes), [](void* owned) { ::operator delete(owned); }};
  Memory::of_foreign(nb::none(), data.get(), bytes, data)->copy_from(source);
  return HeldBuffer{without_gil([&] {
    return detail::RawBuffer{data.get(),
                             {bytes / element_bytes, element_bytes, element_bytes},
                             detail::HostData::owned,
                             data,
                             {label, strict}};
  })};
}

HeldBuffer uninitialized_buffer(const HeldStream& stream, std::size_t count, std::size_t element_bytes,
                                std::string_view label, std::optional<bool> strict,
                                const PythonSite& caller) {
  const detail::Site site = site_at(caller);
  return HeldBuffer{without_gil([&] {
    return detail::RawBuffer{{count, element_bytes, element_bytes}, *stream, {label, strict}, site};
  })};
}

std::unique_ptr<Memory> open_view(const HeldBuffer& buffer, nb::object stream, std::uint8_t intent,
                                  Elements part, const PythonSite& caller) {
  const detail::Site site = site_at(caller);
  const Stream* on = stream_or_host(stream);
  return Memory::of_view(std::move(stream), without_gil([&] {
                           return buffer->open(on, static_cast<detail::Intent>(intent),
                                               {part.first, part.second}, site);
                         }));
}

void prefetch_buffer(const HeldBuffer& buffer, nb::handle stream, Elements part, const PythonSite& caller) {
  const detail::Site site = site_at(caller);
  const Stream* on = stream_or_host(stream);
  without_gil([&] { buffer->prefetch(on, {part.first, part.second}, site); });
}

}  // namespace

void bind_buffers(nb::module_& module) {
  nb::class_<HeldBuffer>{module, "Buffer"}
      .def("open", open_view, "stream"_a.none(), "intent"_a, "part"_a, "caller"_a)
      .def("prefetch", prefetch_buffer, "stream"_a.none(), "part"_a, "caller"_a)
      .def(
          "evict", [](const HeldBuffer& buffer, const Device& device) { buffer->evict(device); }, "device"_a,
          Unlocked{})
      .def(
          "set_pinned", [](const HeldBuffer& buffer, bool is_pinned) { buffer->set_pinned(is_pinned); },
          "is_pinned"_a, Unlocked{})
      .def(
          "set_priority", [](const HeldBuffer& buffer, int priority) { buffer->set_priority(priority); },
          "priority"_a, Unlocked{})
      .def(
          "statistics",
          [](const HeldBuffer& buffer) {
            const BufferStatistics statistics = buffer->statistics();
            return std::tuple{statistics.moves, statistics.moved_bytes, statistics.spills};
          },
          Unlocked{});
  module.def("buffer_copy_of", buffer_copy_of, "source"_a, "element_bytes"_a, "label"_a, "strict"_a.none());
  module.def("uninitialized_buffer", uninitialized_buffer, "stream"_a, "count"_a, "element_bytes"_a,
             "label"_a, "strict"_a.none(), "caller"_a);
}

}  // namespace plimsoll::python
