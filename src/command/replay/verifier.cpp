#include "command/replay/verifier.hpp"

#include <algorithm>
#include <cstring>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t stride_bytes = std::size_t{2} << 20U;
constexpr std::size_t full_word_bytes = sizeof(std::uint64_t);
constexpr std::size_t staging_words = std::size_t{1} << 17U;

/// Differs in every byte between blocks, and between places in one block.
std::uint64_t word_for(std::uint64_t serial, std::uint64_t offset) {
  const std::uint64_t mixed = ((serial + 1) * 0x9E3779B97F4A7C15) ^ (offset * 0xBF58476D1CE4E5B9);
  return mixed ^ (mixed >> 29U);
}

}  // namespace

Verifier::Verifier(Driver& driver, std::vector<NativeStream> streams)
    : driver_{driver},
      streams_{std::move(streams)},
      staging_{driver.allocate_staging(staging_words * full_word_bytes)} {}

Verifier::~Verifier() {
  for (NativeStream stream : streams_) attempt([&] { driver_.synchronize(stream); });
}

template <class Visit>
void Verifier::for_each_words(Range block, std::uint64_t serial, Visit visit) {
  const auto stage = [&](Address first, std::size_t word_bytes, std::size_t count) {
    if (staged_words_ + count > staging_words) flush();
    const std::span all{static_cast<std::uint64_t*>(staging_.get()), staging_words};
    visit(Words{block, serial, first, word_bytes, all.subspan(staged_words_, count)});
    staged_words_ += count;
  };
  const std::size_t head_bytes = std::min(block.bytes, full_word_bytes);
  const std::size_t tail_bytes = std::min(block.bytes - head_bytes, full_word_bytes);
  if (head_bytes != 0) stage(block.address, head_bytes, 1);
  if (tail_bytes != 0) stage(block.end() - tail_bytes, tail_bytes, 1);
  // At the starts of pages, so that a replay on the host commits the same few bytes again and again.
  const Address last = block.end() - tail_bytes - head_bytes;
  for (Address first = align_up(block.address + head_bytes, stride_bytes);
       first <= last && tail_bytes != 0;) {
    const std::size_t count = std::min(((last - first) / stride_bytes) + 1, staging_words);
    stage(first, full_word_bytes, count);
    first += count * stride_bytes;
  }
}

void Verifier::stamp(Range block, std::uint64_t serial, NativeStream stream) {
  for_each_words(block, serial, [&](const Words& words) {
    for (std::size_t index = 0; index < words.staged.size(); ++index) {
      words.staged[index] = word_for(serial, words.first + (index * stride_bytes) - block.address);
    }
    driver_.copy(stream, {words.first, address_of(words.staged.data()), words.word_bytes, words.staged.size(),
                          stride_bytes, full_word_bytes});
  });
}

void Verifier::check(Range block, std::uint64_t serial, NativeStream stream) {
  for_each_words(block, serial, [&](const Words& words) {
    std::ranges::fill(words.staged, 0);
    driver_.copy(stream, {address_of(words.staged.data()), words.first, words.word_bytes, words.staged.size(),
                          full_word_bytes, stride_bytes});
    pending_.push_back(words);
  });
}

void Verifier::flush() {
  for (NativeStream stream : streams_) driver_.synchronize(stream);
  for (const Words& words : std::exchange(pending_, {})) {
    for (std::size_t index = 0; index < words.staged.size(); ++index) {
      const std::size_t offset = words.first + (index * stride_bytes) - words.block.address;
      const std::uint64_t expected = word_for(words.serial, offset);
      if (std::memcmp(&words.staged[index], &expected, words.word_bytes) == 0) continue;
      fail(ErrorCode::corruption,
           "verification failed: the block of {} bytes at {:#x}, from event {}, lost its stamp at offset {}",
           words.block.bytes, words.block.address, words.serial, offset);
    }
  }
  staged_words_ = 0;
}

}  // namespace plimsoll::detail
