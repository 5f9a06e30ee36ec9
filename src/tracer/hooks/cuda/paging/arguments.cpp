#include "tracer/hooks/cuda/paging/arguments.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "support/base/spin_lock.hpp"

namespace plimsoll::tracer::cuda {
namespace {

constexpr std::size_t word_bytes = sizeof(detail::Address);
/// The driver refuses more.
constexpr std::size_t most_argument_bytes = 32768;

/// The whole words within one argument.
struct WordRun {
  std::size_t argument = 0;
  std::size_t offset = 0;
  std::size_t count = 0;
};
using KernelLayout = std::vector<WordRun>;

struct KernelLayouts {
  detail::SpinLock lock;
  std::unordered_map<cu::Handle, KernelLayout> by_kernel;
};
constexpr auto* kernel_layouts = never_destroyed<KernelLayouts>;

/// A launch takes a function of one context or a kernel of a library, and each query refuses the other kind.
KernelLayout ask_for_layout(cu::Handle kernel) {
  const HiddenCalls hidden{tracker().api};
  std::size_t start = 0;
  std::size_t bytes = 0;
  const auto& query = real::function_parameter(kernel, 0, &start, &bytes) == cu::success
                          ? real::function_parameter
                          : real::kernel_parameter;
  KernelLayout layout;
  for (std::size_t index = 0; query(kernel, index, &start, &bytes) == cu::success; ++index) {
    const std::size_t offset = detail::round_up(start, word_bytes) - start;
    if (const std::size_t count = detail::excess(bytes, offset) / word_bytes; count != 0)
      layout.push_back({index, offset, count});
  }
  return layout;
}

void append_words(Words& words, const void* bytes, std::size_t offset, std::size_t count) {
  if (bytes == nullptr || count == 0) return;
  const std::size_t before = words.size();
  words.resize(before + count, boost::container::default_init);
  std::memcpy(&words[before], static_cast<const char*>(bytes) + offset, count * word_bytes);
}

void add_packed_words(Words& words, void* const* extra) {
  const void* buffer = nullptr;
  const std::size_t* bytes = nullptr;
  for (;; extra += 2) {
    if (detail::address_of(extra[0]) == cu::launch_buffer) {
      buffer = extra[1];
    } else if (detail::address_of(extra[0]) == cu::launch_buffer_size) {
      bytes = static_cast<const std::size_t*>(extra[1]);
    } else {
      break;
    }
  }
  if (bytes != nullptr && *bytes <= most_argument_bytes) append_words(words, buffer, 0, *bytes / word_bytes);
}

}  // namespace

void add_words(Words& words, const KernelArguments& arguments) {
  if (arguments.each == nullptr || arguments.kernel == nullptr) {
    if (arguments.extra != nullptr) add_packed_words(words, arguments.extra);
    return;
  }
  auto& [spin_lock, by_kernel] = kernel_layouts();
  std::unique_lock lock{spin_lock};
  auto known = by_kernel.find(arguments.kernel);
  if (known == by_kernel.end()) {
    lock.unlock();
    KernelLayout layout = ask_for_layout(arguments.kernel);
    lock.lock();
    known = by_kernel.try_emplace(arguments.kernel, std::move(layout)).first;
  }
  for (const WordRun& run : known->second)
    append_words(words, arguments.each[run.argument], run.offset, run.count);
}

void forget_kernel_layouts() {
  const std::lock_guard lock{kernel_layouts().lock};
  kernel_layouts().by_kernel.clear();
}

}  // namespace plimsoll::tracer::cuda
