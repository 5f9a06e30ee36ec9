#include "tracer/stacks/stacks.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "support/base/error.hpp"
#include "support/os/loaded_binaries.hpp"
#include "tracer/stacks/lossy_map.hpp"
#include "tracer/stacks/native_walk.hpp"
#include "tracer/stacks/python_frames.hpp"

namespace plimsoll::tracer {
namespace {

/// A deeper stack loses its outer end.
constexpr std::size_t most_native_frames = 256;
constexpr std::size_t most_python_frames = 128;

/// Maps the hash of a whole stack to its number.
constinit LossyMap<13> known_stacks;
/// It is part of every key for an address, and changes whenever a library may have been unloaded.
constinit std::atomic<std::uint64_t> loader_epoch{0};

namespace os = detail::os;
using detail::Event;

/// Maps a frame and its caller to its number.
constinit LossyMap<15> known_frames;

/// A native frame in a module, or else one of Python's.
struct MergedFrame {
  os::LoadedBinary module;
  Address return_address = 0;
  const PythonFrame* python = nullptr;
};

/// An interpreter that is linked into a larger program shares its module with code that the user wants to
/// see.
bool is_only_python(const os::LoadedBinary& module) {
  static const bool answer = [&] {
    const std::string path = module.absolute_path();
    return path.find("python", path.rfind('/')) != std::string::npos;
  }();
  return answer;
}

/// The outermost first, without the tracer's own frames, and with Python's in place of its interpreter's.
/// Code that belongs to no file is left out.
std::vector<MergedFrame> merge_frames(std::span<const NativeFrame> native,
                                      std::span<const PythonFrame> python) {
  const auto own = os::loaded_binary_at(detail::address_of(&known_frames));
  const auto interpreter = python.empty() ? std::nullopt : os::loaded_binary_at(python_evaluator());
  std::vector<MergedFrame> merged;
  merged.reserve(native.size() + python.size());
  const auto take_python = [&] {
    if (python.front().line() != 0) merged.push_back({.python = &python.front()});
    python = python.subspan(1);
  };
  for (std::size_t i = 0; i < native.size(); ++i) {
    const auto module = os::loaded_binary_at(native[i].return_address - 1);
    if (!module || (own && module->bias == own->bias)) continue;
    const bool is_interpreter = interpreter && module->bias == interpreter->bias;
    if (is_interpreter && !python.empty()) {
      if (python.front().anchor == 0 && function_around(native[i].return_address) == python_evaluator())
        take_python();
      const Address top = i + 1 < native.size() ? native[i + 1].stack_pointer : 0;
      while (!python.empty() && python.front().anchor != 0 && python.front().anchor < top) take_python();
    }
    if (!is_interpreter || !is_only_python(*module)) merged.push_back({*module, native[i].return_address});
  }
  while (!python.empty()) take_python();
  std::ranges::reverse(merged);
  return merged;
}

/// What the trace has been told. A number is never used again, so whatever is forgotten here is only told
/// twice.
class FrameTable {
 public:
  explicit FrameTable(WriteEvent write) noexcept : write_{write} {}

  std::uint64_t number(const std::vector<MergedFrame>& frames, std::uint64_t epoch) {
    const std::lock_guard lock{mutex_};
    if (std::exchange(epoch_, epoch) != epoch) modules_by_bias_.clear();
    std::uint64_t caller = 0;
    for (const MergedFrame& frame : frames) {
      Event event{.kind = Event::Kind::frame, .other = caller};
      if (frame.python != nullptr) {
        event.bytes = frame.python->line();
        event.text = frame.python->describe();
      } else {
        event.bytes = frame.return_address - frame.module.bias;
        event.count = module_number(frame.module);
      }
      caller = frame_number(std::move(event));
    }
    return caller;
  }

 private:
  std::uint64_t frame_number(Event frame) {
    const std::uint64_t place = frame.count != 0 ? frame.count : std::hash<std::string>{}(frame.text);
    const std::uint64_t key = mixed_in(mixed_in(mixed_in(1, frame.other), place), frame.bytes);
    if (const std::uint64_t known = known_frames.find(key); known != 0) return known;
    frame.stack = ++frame_count_;
    write_(std::move(frame));
    known_frames.put(key, frame_count_);
    return frame_count_;
  }

  std::uint64_t module_number(const os::LoadedBinary& module) {
    constexpr std::size_t most_modules = 4096;
    std::uint64_t& number = modules_by_bias_[module.bias];
    if (number != 0) return number;
    if (modules_by_text_.size() == most_modules) modules_by_text_.clear();
    const auto [entry, is_new] =
        modules_by_text_.try_emplace(module.build_id() + '\t' + module.absolute_path(), module_count_ + 1);
    if (is_new) write_({.kind = Event::Kind::module, .count = ++module_count_, .text = entry->first});
    return number = entry->second;
  }

  WriteEvent write_;
  /// It is taken before the trace's lock, and never around a call to the loader.
  std::mutex mutex_;
  std::uint64_t epoch_ = 0;
  std::uint64_t frame_count_ = 0;
  std::uint64_t module_count_ = 0;
  std::unordered_map<Address, std::uint64_t> modules_by_bias_;
  std::unordered_map<std::string, std::uint64_t> modules_by_text_;
};

/// Merges the calling thread's frames into one stack, records those parts of it that the trace lacks, and
/// returns its number. `epoch` is the loader's. Thread-safe.
std::uint64_t number_stack(std::span<const NativeFrame> native, std::span<const PythonFrame> python,
                           std::uint64_t epoch, WriteEvent write) {
  static auto* const table = new FrameTable{write};
  return table->number(merge_frames(native, python), epoch);
}

}  // namespace

void forget_known_stacks() noexcept { ++loader_epoch; }

std::uint64_t current_stack(WriteEvent write) noexcept {
  const std::uint64_t epoch = loader_epoch.load(std::memory_order_acquire);
  std::array<NativeFrame, most_native_frames> native_room;
  std::array<PythonFrame, most_python_frames> python_room;
  const auto native = walk_native_stack(native_room, epoch);
  const auto python = walk_python_stack(python_room);

  std::uint64_t hash = mixed_in(~std::uint64_t{0}, epoch);
  for (const NativeFrame& frame : native) hash = mixed_in(hash, frame.return_address);
  for (const PythonFrame& frame : python) hash = mixed_in(hash, frame.hash());
  std::uint64_t number = known_stacks.find(hash);
  if (number == 0) [[unlikely]] {
    detail::attempt([&] { number = number_stack(native, python, epoch, write); });
    known_stacks.put(hash, number);
  }
  return number;
}

}  // namespace plimsoll::tracer
