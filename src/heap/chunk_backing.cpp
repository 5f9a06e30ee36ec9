#include <algorithm>

#include "base/scope_exit.hpp"
#include "heap/backing.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t chunks_at_scale = 64;
constexpr std::size_t largest_shared_chunk_bytes = std::size_t{64} << 20U;

/// Free ranges never join across chunks, even where their addresses touch.
class WholeChunks : public Backing {
 public:
  using Backing::Backing;

  [[nodiscard]] Growth plan_growth(const Request& request, const RangeIndex* /*own*/) const override {
    const std::size_t bytes = request.bytes + request.alignment - granule_bytes;
    return {request.size_class, round_up(bytes, smallest_page_bytes())};
  }

  [[nodiscard]] Seams seams_of(Range range) const noexcept override {
    return {pages_.floor(range.address) == range.address, pages_.ceiling(range.end()) == range.end()};
  }
};

class ChunkBacking final : public WholeChunks {
 public:
  using WholeChunks::WholeChunks;
  ChunkBacking(const ChunkBacking&) = delete;
  ChunkBacking& operator=(const ChunkBacking&) = delete;

  ~ChunkBacking() override {
    for (const auto& [address, page] : pages_) driver_.free_chunk(address);
    account_.refund(pages_.bytes());
  }

  Range grow(const Growth& growth, const GrowthLimits& limits) override {
    const std::size_t shared_bytes =
        growth.size_class == SizeClass::small
            ? 0
            : std::min({limits.scale_bytes / chunks_at_scale, largest_shared_chunk_bytes, limits.most_bytes});
    Page page{.bytes = std::max(growth.needed_bytes, round_down(shared_bytes, smallest_page_bytes())),
              .size_class = growth.size_class};
    charge(page.bytes);
    ScopeExit refund{[&] { account_.refund(page.bytes); }};
    ++driver_calls_;
    const Address address = driver_.allocate_chunk(page.bytes).range.address;
    pages_.insert(address, page);
    refund.dismiss();
    return {address, page.bytes};
  }

  void release(Range range) noexcept override {
    const Page page = pages_.remove(range.address);
    ++driver_calls_;
    driver_.free_chunk(range.address);
    account_.refund(page.bytes);
  }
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

std::unique_ptr<Backing> make_chunk_backing(Driver& driver, BudgetAccount& account) {
  return std::make_unique<ChunkBacking>(driver, account);
}

std::unique_ptr<Backing> make_borrowed_backing(Driver& driver, BudgetAccount& account, Range memory) {
  return std::make_unique<BorrowedBacking>(driver, account, memory);
}

}  // namespace plimsoll::detail
