#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "library/driver/owned_stream.hpp"
#include "library/residency/page_pool.hpp"

namespace plimsoll::detail {

struct BlockPart;

/// A page as a paged heap knows it. Its addresses last, and the memory behind them may change.
struct MovablePage : std::enable_shared_from_this<MovablePage> {
  std::size_t bytes = 0;
  /// It is null while the page is vacant, and then nothing is mapped at its places.
  PageMemory* memory = nullptr;
  /// Of its home and its addresses in aliases, these are the ones at which its memory is mapped.
  std::vector<Address> places;
  /// The latest block lay here.
  Address last_place = 0;

  // The rest are the pager's notes.
  /// The page is live while it has any.
  std::vector<BlockPart*> parts;
  /// So many blocks had been allocated when it lost its last part.
  std::uint64_t emptied_at = 0;
  /// For each thread that has freed a block on it lately, these are that count at its latest request and at
  /// the free.
  struct Free {
    const std::uint64_t* requested_at = nullptr;
    std::uint64_t freed_at = 0;
  };
  std::vector<Free> frees;
  /// This work may touch freed blocks on it even after a gate, as a graph's does.
  SyncPoints later_work;
  /// That vacant page was needed next, when this one last was.
  std::weak_ptr<MovablePage> successor;
  /// No block has been placed on it since it last had no memory.
  bool was_vacant = true;
  /// It lost its memory in a sleep, and does not count as live though it has parts.
  bool is_discarded = false;

  [[nodiscard]] bool is_on_device() const noexcept { return memory != nullptr && !memory->is_on_host; }
  [[nodiscard]] bool is_on_host() const noexcept { return memory != nullptr && memory->is_on_host; }
};

using PageList = std::vector<MovablePage*>;

/// Gives a page other memory, or none.
struct PageMove {
  MovablePage* page = nullptr;
  PageMemory* to = nullptr;
  bool keeps_contents = false;
};

/// Stands between a heap and its driver, so that the heap never learns where its pages are. A page that the
/// heap creates is vacant, and takes no memory until the pager moves some behind it. And it is mapped at an
/// address only once a block needs it there, because each mapping makes a move slower.
class MovablePages final : public Pages {
 public:
  /// The members of Pages take `mutex`. For all others the caller holds it.
  MovablePages(Driver& driver, std::mutex& mutex, PagePool& device, PagePool& host) noexcept
      : Pages{&driver}, driver_{driver}, mutex_{mutex}, device_{device}, host_{host} {}

  PageHandle create_page(std::size_t bytes, PageKind kind) override;
  void release_page(PageHandle page, std::size_t bytes) noexcept override;
  void map(Range range, PageHandle page) override;
  void unmap(Range range) noexcept override;

  /// Returns the pages that a range touches, by the addresses at which they start there.
  [[nodiscard]] auto touching(Range range) const noexcept {
    return std::ranges::subrange{std::prev(by_place_.upper_bound(range.address)),
                                 by_place_.lower_bound(range.end())};
  }
  [[nodiscard]] auto all() const noexcept { return by_handle_ | std::views::values; }

  /// Makes the range one of the places of its pages, or throws and maps nothing.
  void add_places(Range range);

  /// Tells whether work may touch a page at one of its places.
  using IsReached = std::function<bool(const MovablePage&, Address)>;
  /// Makes all the moves, or none, and returns the time for which copies ran. No work may touch a page that
  /// has memory. The target of a move is taken from a pool or is another move's old memory, and it receives
  /// no copy while that is being copied. Whatever is left over either way becomes a spare. The pages lose the
  /// places at which they are not reached.
  std::optional<std::chrono::nanoseconds> exchange(std::span<const PageMove> moves,
                                                   const IsReached& is_reached) noexcept;

 private:
  struct Mapping {
    Range range;
    const PageMemory* memory = nullptr;
  };

  Address take_addresses(std::size_t bytes, std::size_t alignment) override;
  void return_addresses(Range range) noexcept override;

  PagePool& pool_of(const PageMemory& memory) noexcept { return memory.is_on_host ? host_ : device_; }
  template <class Visit>
  void for_each_run(std::span<const Mapping> mappings, Visit visit) const;
  void map_all(std::span<const Mapping> mappings);
  void unmap_all(std::span<const Mapping> mappings) noexcept;
  void restore(std::span<const Mapping> mappings) noexcept;
  void start_copy(const PageMove& move);
  void finish_copies();
  void copy_and_switch(std::span<const PageMove> moves, const IsReached& is_reached);

  Driver& driver_;
  std::mutex& mutex_;
  PagePool& device_;
  PagePool& host_;
  PageHandle last_handle_ = 0;
  std::map<PageHandle, std::shared_ptr<MovablePage>> by_handle_;
  std::map<Address, MovablePage*> by_place_;
  /// There is one for each direction, so that both can run at once.
  std::array<std::optional<OwnedStream>, 2> streams_;
};

}  // namespace plimsoll::detail
