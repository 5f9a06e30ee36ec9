#include "probe.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <array>
#include <cstdio>
#include <string>

#include "support/trace/tracer_link.hpp"

using plimsoll::detail::address_of;
using plimsoll::detail::Event;

[[gnu::noinline]] void probe(std::uint64_t bytes) {
  static auto* const find_link =
      reinterpret_cast<decltype(&plimsoll_tracer_link)>(dlsym(RTLD_DEFAULT, "plimsoll_tracer_link"));
  if (find_link == nullptr) return;
  static auto* const link = find_link(PLIMSOLL_VERSION);
  static const std::uint64_t device = link->add_device({.name = "host:0"}, 0);
  link->record({.kind = Event::Kind::allocate, .device = device, .address = bytes, .bytes = bytes}, {});
}

void probe_and_print(std::uint64_t bytes) {
  probe(bytes);
  std::array<void*, 2000> frames{};
  const auto count = static_cast<std::size_t>(backtrace(frames.data(), frames.size()));
  std::string line = std::to_string(bytes);
  for (std::size_t i = 1; i < count; ++i) {
    Dl_info symbol{};
    link_map* module = nullptr;
    if (dladdr1(frames[i], &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) continue;
    line += ' ' + std::to_string(address_of(frames[i]) - module->l_addr);
  }
  std::puts(line.c_str());
}
