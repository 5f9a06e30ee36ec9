#include "tracer/work/queues/runtime.hpp"

#include "support/base/text.hpp"

namespace plimsoll::tracer::queues {
namespace {

template <class Item>
std::vector<Item> list_answer(const InfoQuery& info, Handle handle) {
  std::size_t bytes = 0;
  if (info.query == nullptr || info.query(handle, info.what, 0, nullptr, &bytes) != 0) return {};
  std::vector<Item> items((bytes / sizeof(Item)) + 1);  // The last stays zero.
  if (info.query(handle, info.what, bytes, static_cast<void*>(items.data()), nullptr) != 0) return {};
  return items;
}

}  // namespace

std::string InfoQuery::text(Handle handle) const {
  const auto letters = list_answer<char>(*this, handle);
  return letters.empty() ? "" : std::string{detail::trimmed(letters.data())};
}

Handle InfoQuery::first_handle(Handle handle) const {
  // Each allocation asks for its context's device, and most contexts have only one.
  if (std::size_t bytes = 0;
      query != nullptr && query(handle, what, 0, nullptr, &bytes) == 0 && bytes == sizeof(Handle))
    return value<Handle>(handle);
  const auto all = handles(handle);
  return all.empty() ? nullptr : all.front();
}

std::vector<Handle> InfoQuery::handles(Handle handle) const {
  auto all = list_answer<Handle>(*this, handle);
  std::erase(all, nullptr);
  return all;
}

}  // namespace plimsoll::tracer::queues
