#include <algorithm>
#include <bit>

#include "library/heap/backing.hpp"
#include "library/heap/page_rule.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t chunks_at_scale = 64;

/// Free ranges never join across chunks, even where their addresses touch.
class WholeChunks : public Backing {
 public:
  using Backing::Backing;

  [[nodiscard]] Growth plan_growth(const Request& request, const RangeIndex* /*own*/) const override {
    // The addresses that a driver without pointers invents start at the largest alignment.
    const std::size_t bytes =
        request.bytes +
        (driver_.info().has_pointers ? excess(request.alignment, driver_.capabilities().chunk_alignment) : 0);
    return {request.size_class, round_up(bytes, smallest_page_bytes())};
  }

  [[nodiscard]] Boundaries boundaries_of(Range range) const noexcept override {
    return {pages_.floor(range.address) == range.address, pages_.ceiling(range.end()) == range.end()};
  }
};

class ChunkBacking final : public WholeChunks {
 public:
  ChunkBacking(Driver& driver, BudgetAccount& account, ChunkKind kind) noexcept
      : WholeChunks{driver, account}, kind_{kind} {}
  ChunkBacking(const ChunkBacking&) = delete;
  ChunkBacking& operator=(const ChunkBacking&) = delete;

  ~ChunkBacking() override {
    for (const auto& [address, page] : pages_) give_back(address);
  }

  Range grow(const Growth& growth, const GrowthLimits& limits) override {
    // Pinning costs by the byte and takes memory from the whole machine, so there is nothing to gain by
    // taking more.
    const std::size_t shared_bytes =
        growth.size_class != SizeClass::large || kind_.is_on_host()
            ? 0
            : std::min({limits.scale_bytes / chunks_at_scale, largest_shared_chunk_bytes, limits.most_bytes,
                        largest_growth_bytes()});
    const std::size_t rounded_bytes =
        limits.rounds_up
            ? std::min({std::bit_ceil(growth.needed_bytes), limits.most_bytes, largest_growth_bytes()})
            : 0;
    const Page page{.bytes = std::max(growth.needed_bytes, round_down(std::max(shared_bytes, rounded_bytes),
                                                                      smallest_page_bytes())),
                    .size_class = growth.size_class};
    charge(page.bytes);
    ScopeExit refund{[&] { charge_.refund(page.bytes); }};
    ++driver_calls_;
    const Address address = take(page.bytes);
    pages_.insert(address, page);
    refund.dismiss();
    return {address, page.bytes};
  }

  void release(Range range) noexcept override {
    for (Address address = range.address; address != range.end();) {
      const Page page = pages_.remove(address);
      ++driver_calls_;
      give_back(address);
      charge_.refund(page.bytes);
      address += page.bytes;
    }
  }

  [[nodiscard]] bool is_on_host() const noexcept override { return kind_.is_on_host(); }
  [[nodiscard]] std::size_t largest_growth_bytes() const noexcept override {
    const std::size_t cap_bytes = driver_.info().largest_block_bytes;
    return cap_bytes != 0 ? round_down(cap_bytes, smallest_page_bytes()) : largest_block_bytes;
  }
  [[nodiscard]] std::size_t available_bytes() const override {
    return kind_.is_on_host() ? os::available_memory_bytes() : driver_.free_bytes();
  }

 private:
  Address take(std::size_t bytes) {
    if (driver_.info().has(kind_.memory)) return driver_.allocate_chunk(bytes, kind_).range.address;
    auto memory = driver_.allocate_staging(bytes + granule_bytes);
    return staging_.emplace(align_up(address_of(memory.get()), granule_bytes), memory).first->first;
  }
  void give_back(Address address) noexcept {
    if (staging_.erase(address) == 0) driver_.free_chunk(address);
  }

  ChunkKind kind_;
  std::map<Address, std::shared_ptr<void>> staging_;
};

class BorrowedBacking final : public WholeChunks {
 public:
  BorrowedBacking(Driver& driver, BudgetAccount& account, Range memory) noexcept
      : WholeChunks{driver, account}, memory_{memory} {}

  Range grow(const Growth& /*growth*/, const GrowthLimits& /*limits*/) override {
    charge(memory_.bytes);
    pages_.insert(memory_.address, {.bytes = memory_.bytes});
    return memory_;
  }

  void release(Range /*range*/) noexcept override {}

 private:
  Range memory_;
};

}  // namespace

std::unique_ptr<Backing> make_chunk_backing(Driver& driver, BudgetAccount& account, ChunkKind kind) {
  return std::make_unique<ChunkBacking>(driver, account, kind);
}

std::unique_ptr<Backing> make_borrowed_backing(Driver& driver, BudgetAccount& account, Range memory) {
  return std::make_unique<BorrowedBacking>(driver, account, memory);
}

}  // namespace plimsoll::detail
