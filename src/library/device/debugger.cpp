#include "library/device/debugger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <plimsoll/size.hpp>
#include <ranges>
#include <vector>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

std::string describe_origin(LabelId label, const std::string& site) {
  return label != 0 ? fmt::format("labelled {} and allocated at {}", in_quotes(label_text(label)), site)
                    : fmt::format("allocated at {}", site);
}

std::string describe(const Debugger::Entry& entry) {
  return fmt::format("the block of {} bytes at {:#x}, {}", entry.inner.bytes, entry.inner.address,
                     describe_origin(entry.label, entry.site));
}

Range lower_guard(const Debugger::Entry& entry) {
  return {entry.inner.address - granule_bytes, granule_bytes};
}
Range upper_guard(const Debugger::Entry& entry) { return between(entry.inner.end(), entry.outer.end()); }

}  // namespace

std::size_t Debugger::padded_bytes(const Request& request) const noexcept {
  return request.bytes + (driver_.info().has_pointers ? request.alignment + granule_bytes : 0);
}

Address Debugger::adopt(Address outer, const Request& request, std::optional<NativeStream> stream,
                        const Site& site) {
  const bool is_padded = driver_.info().has_pointers;
  Entry entry{.outer = {outer, request.bytes},
              .inner = {outer + (is_padded ? request.alignment : 0), request.live_bytes},
              .label = request.label,
              .site = describe_site(site)};
  // A task cannot wait for its own stream, so the blocks that it allocates there get no guards.
  const bool can_fill = is_padded && stream && attempt([&] { driver_.synchronize(*stream); });
  driver_.set_poisoned(entry.outer, false);
  entry.has_guards = can_fill && attempt([&] {
                       driver_.fill(*stream, lower_guard(entry), guard_byte);
                       driver_.fill(*stream, entry.inner, new_byte);
                       driver_.fill(*stream, upper_guard(entry), guard_byte);
                       driver_.synchronize(*stream);
                     });
  if (entry.has_guards) {
    driver_.set_poisoned(lower_guard(entry), true);
    driver_.set_poisoned(upper_guard(entry), true);
  }
  const Address address = entry.inner.address;
  const std::lock_guard lock{mutex_};
  entries_.emplace(address, std::move(entry));
  return address;
}

std::optional<Debugger::Entry> Debugger::remove(Address address) {
  const std::lock_guard lock{mutex_};
  auto entry = entries_.extract(address);
  return entry ? std::optional{std::move(entry.mapped())} : std::nullopt;
}

std::optional<std::size_t> Debugger::first_damage(Range guard, NativeStream stream) const {
  std::vector<std::uint8_t> bytes(guard.bytes);
  driver_.copy(stream, {.to = address_of(bytes.data()), .from = guard.address, .bytes = guard.bytes});
  driver_.synchronize(stream);
  const auto damaged = std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte != guard_byte; });
  return damaged == bytes.end() ? std::nullopt : std::optional<std::size_t>{damaged - bytes.begin()};
}

std::optional<Error> Debugger::check_and_scrub(const Entry& entry, std::optional<NativeStream> stream) {
  const bool can_check = entry.has_guards && stream && attempt([&] { driver_.synchronize(*stream); });
  driver_.set_poisoned(entry.outer, false);
  if (!can_check) return std::nullopt;

  std::optional<Error> error;
  attempt([&] {
    if (const auto offset = first_damage(upper_guard(entry), *stream)) {
      error.emplace(ErrorCode::corruption, fmt::format("overrun: byte {} was written in {}",
                                                       entry.inner.bytes + *offset, describe(entry)));
    } else if (const auto before = first_damage(lower_guard(entry), *stream)) {
      error.emplace(ErrorCode::corruption, fmt::format("underrun: byte -{} was written in {}",
                                                       granule_bytes - *before, describe(entry)));
    }
    if (entry.has_other_streams) return;  // They may still be reading.
    driver_.fill(*stream, entry.inner, freed_byte);
    driver_.synchronize(*stream);
    driver_.set_poisoned(entry.outer, true);
  });
  return error;
}

void Debugger::give_up_guards(LabelId label) {
  const std::lock_guard lock{mutex_};
  for (auto& [address, entry] : entries_) {
    if (label == 0 || entry.label == label) entry.has_guards = false;
  }
}

std::optional<Address> Debugger::outer_address(Address address, bool for_other_stream) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(address);
  if (found == entries_.end()) return std::nullopt;
  found->second.has_other_streams = found->second.has_other_streams || for_other_stream;
  return found->second.outer.address;
}

Range Debugger::inner_range(Address address) const {
  const std::lock_guard lock{mutex_};
  const auto above = entries_.upper_bound(address);
  return above != entries_.begin() && std::prev(above)->second.inner.contains(address)
             ? std::prev(above)->second.inner
             : Range{};
}

std::optional<std::string> Debugger::describe_around(Address address) const {
  std::unique_lock lock{mutex_};
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.second.outer.contains(address); });
  if (found == entries_.end()) return std::nullopt;
  const Entry entry = found->second;
  lock.unlock();
  return describe(entry);
}

std::string Debugger::describe_leaks() const {
  constexpr std::size_t sites_shown = 20;
  struct Leak {
    std::size_t bytes = 0;
    std::size_t blocks = 0;
  };
  std::map<std::pair<LabelId, std::string>, Leak> by_origin;
  Leak total;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& [address, entry] : entries_) {
      for (Leak* leak : {&total, &by_origin[{entry.label, entry.site}]}) {
        leak->bytes += entry.inner.bytes;
        ++leak->blocks;
      }
    }
  }
  if (total.blocks == 0) return {};

  const auto amount = [](const Leak& leak) {
    return fmt::format("{} in {} block{}", format_size(leak.bytes), leak.blocks, leak.blocks == 1 ? "" : "s");
  };
  std::vector<std::pair<std::pair<LabelId, std::string>, Leak>> leaks{by_origin.begin(), by_origin.end()};
  std::ranges::stable_sort(leaks, std::greater{}, [](const auto& leak) { return leak.second.bytes; });
  std::string text = fmt::format("leaked on {}, never freed: {}", driver_.info().name, amount(total));
  for (const auto& [origin, leak] : leaks | std::views::take(sites_shown)) {
    text += fmt::format("\n  {}, {}", amount(leak), describe_origin(origin.first, origin.second));
  }
  if (leaks.size() > sites_shown)
    text += fmt::format("\n  and {} more call sites", leaks.size() - sites_shown);
  return text;
}

}  // namespace plimsoll::detail
