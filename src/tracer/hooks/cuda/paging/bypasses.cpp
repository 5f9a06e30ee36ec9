#include "tracer/hooks/cuda/paging/bypasses.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "support/base/error.hpp"
#include "support/os/loaded_binaries.hpp"
#include "support/os/thread.hpp"
#include "tracer/hooks/cuda/paging/unhooked.hpp"
#include "tracer/interpose/hook.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// A library that only registers itself is loaded without a look-up. It is found within this time.
constexpr std::uint64_t search_interval_ns = 1'000'000'000;

struct Bypass {
  std::string_view file_start;
  std::string_view cause;
  bool needs_peer_memory = false;
};
constexpr std::array known_bypasses{
    Bypass{"libnvoptix.", "OptiX is loaded, whose work Plimsoll cannot hold back"},
    Bypass{"libnvidia-encode.", "NVENC is loaded, whose work Plimsoll cannot hold back"},
    Bypass{"libnvcuvid.", "NVDEC is loaded, whose work Plimsoll cannot hold back"},
    Bypass{"libnvidia-opticalflow.", "NVIDIA's optical flow is loaded, whose work Plimsoll cannot hold back"},
    Bypass{"libibverbs",
           "libibverbs is loaded, and through nvidia-peermem a network card may use any memory of the device",
           true}};

constinit std::atomic<bool> is_searching{false};
/// These say when the last finished search began.
constinit std::atomic<std::uint64_t> searched_at_lookup{UINT64_MAX};
constinit std::atomic<std::uint64_t> searched_at_ns{0};
constinit std::atomic<std::uint64_t> searched_at_load{0};

bool has_peer_memory() {
  std::error_code error;
  return std::filesystem::exists("/sys/module/nvidia_peermem", error) ||
         std::filesystem::exists("/sys/module/nv_peer_mem", error);
}

/// A linked function is bound without a look-up, so no stub stands in front of it.
void search_imports() {
  const std::uint64_t loads = os::load_count();
  if (loads == searched_at_load) return;
  std::vector<std::string> names;
  const bool has_failed = os::any_loaded_binary([&](const os::LoadedBinary& binary) {
    return !detail::attempt([&] { std::ranges::move(binary.imports("cu"), std::back_inserter(names)); });
  });
  if (has_failed) gate_lock::note_bypass("there was no memory to search the program's libraries");
  for (const std::string& name : names) {
    if (is_unhooked_submission(name.c_str())) gate_lock::note_unhooked(name);
  }
  searched_at_load = loads;
}

void search_libraries() {
  const std::uint64_t lookups = lookup_count();
  const std::uint64_t start_ns = now_ns();
  search_imports();
  for (const Bypass& bypass : known_bypasses) {
    const bool is_loaded = os::any_loaded_binary(
        [&](const os::LoadedBinary& binary) { return binary.file_name().starts_with(bypass.file_start); });
    if (is_loaded && (!bypass.needs_peer_memory || has_peer_memory())) gate_lock::note_bypass(bypass.cause);
  }
  searched_at_ns = start_ns;
  searched_at_lookup = lookups;
  is_searching = false;
}

}  // namespace

bool has_searched_libraries() {
  if (searched_at_lookup == lookup_count() && now_ns() < searched_at_ns + search_interval_ns) return true;
  // The search takes the loader's lock, whose holder may be waiting for the caller, as for Python's GIL.
  if (!is_searching.exchange(true) &&
      !detail::attempt([] { os::start_background_thread("plimsoll-search", search_libraries); })) {
    is_searching = false;
  }
  return false;
}

}  // namespace plimsoll::tracer::cuda
