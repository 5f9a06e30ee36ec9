#include "library/residency/sleep_copies.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <exception>

#include "library/driver/host/thread_pool.hpp"
#include "library/driver/owned_stream.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t most_page_copiers = 16;
constexpr std::size_t slabs_per_copier = 2;

/// Each copy costs the driver some time, so slabs should be large. But they take long to pin, so together
/// they are a small part of what moves.
std::size_t slab_bytes_for(std::size_t moved_bytes) {
  constexpr std::size_t kib = 1024;
  return std::clamp(std::bit_floor(moved_bytes / 512), 256 * kib, 4096 * kib);
}

void copy_on_this_thread(const Copy& copy) noexcept {
  if (copy.bytes != 0) std::memcpy(pointer_to(copy.to), pointer_to(copy.from), copy.bytes);
}

/// Does the copies of one thread, which works on one slab while the device works on the other.
class PageCopier {
 public:
  /// If `slabs` is empty, the driver gets the ordinary memory itself.
  PageCopier(Driver& driver, Range slabs) noexcept : driver_{driver}, memory_{slabs} {}
  PageCopier(const PageCopier&) = delete;
  PageCopier& operator=(const PageCopier&) = delete;
  /// After a failure too, no copy may outlive its memory.
  ~PageCopier() {
    if (stream_) attempt([&] { driver_.synchronize(stream_->get()); });
  }

  void download(const Copy& whole) {
    in_parts(whole, [&](const Copy& part, Address slab) {
      on_device({slab, part.from, part.bytes});
      return Copy{part.to, slab, part.bytes};
    });
  }

  void upload(const Copy& whole) {
    in_parts(whole, [&](const Copy& part, Address slab) {
      copy_on_this_thread({slab, part.from, part.bytes});
      on_device({part.to, slab, part.bytes});
      return Copy{};
    });
  }

  /// Returns once all its copies are complete.
  void finish() {
    if (stream_) driver_.synchronize(stream_->get());
    for (Slab& slab : slabs_) copy_on_this_thread(std::exchange(slab.rest, {}));
  }

 private:
  struct Slab {
    std::shared_ptr<Fence> fence;
    /// The host does this once the fence is done.
    Copy rest;
  };

  /// `start` queues the device's share of a part, and returns the rest.
  template <class Start>
  void in_parts(const Copy& whole, Start start) {
    if (memory_.bytes == 0) {
      driver_.info().host_accessible ? copy_on_this_thread(whole) : on_device(whole);
      return;
    }
    const std::size_t slab_bytes = memory_.bytes / slabs_.size();
    for (std::size_t offset = 0; offset < whole.bytes; offset += slab_bytes) {
      const std::size_t index = part_count_++ % slabs_.size();
      Slab& slab = slabs_.at(index);
      if (!slab.fence) slab.fence = driver_.make_fence();
      slab.fence->wait();
      copy_on_this_thread(slab.rest);
      slab.rest = start({whole.to + offset, whole.from + offset, std::min(slab_bytes, whole.bytes - offset)},
                        memory_.address + (index * slab_bytes));
      slab.fence->record(stream());
    }
  }

  NativeStream stream() { return stream_ ? stream_->get() : stream_.emplace(driver_).get(); }
  void on_device(const Copy& copy) { driver_.copy(stream(), copy); }

  Driver& driver_;
  Range memory_;
  std::optional<OwnedStream> stream_;
  std::array<Slab, slabs_per_copier> slabs_;
  std::size_t part_count_ = 0;
};

/// Calls `move(page, copier)` for each page, and throws the first failure once all threads have stopped.
template <class Move>
void move_pages_side_by_side(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging,
                             Move move) {
  const std::size_t threads = std::min({most_page_copiers, pool_threads(), pages.size()});
  const std::size_t moved_bytes = bytes_of_contents(pages);
  const std::size_t share_bytes = slabs_per_copier * slab_bytes_for(moved_bytes);
  std::shared_ptr<void> slabs;
  // Contents that fill the limit on host memory must still be able to return.
  if (!driver.info().host_accessible && moved_bytes != 0)
    attempt([&] { slabs = take_staging(threads * share_bytes); });

  std::atomic<std::size_t> next_page{0};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  parallel_for(threads, threads, [&](std::size_t share, std::size_t /*worker*/) {
    try {
      PageCopier copier{
          driver, slabs ? Range{address_of(slabs.get()) + (share * share_bytes), share_bytes} : Range{}};
      for (std::size_t index = next_page++; index < pages.size() && !has_failed; index = next_page++)
        move(pages[index], copier);
      copier.finish();
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void map_new_memory(Pages& mapper, SleepPage& page) {
  const HeapCall own;
  const PageHandle handle = mapper.create_page(page.home.bytes, {});
  ScopeExit undo{[&] { mapper.release_page(handle, page.home.bytes); }};
  mapper.map(page.home, handle);
  undo.dismiss();
  page.handle = handle;
  mapper.grant_access(page.home);
}

}  // namespace

void download_pages(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging) {
  move_pages_side_by_side(driver, pages, take_staging, [&](const SleepPage& page, PageCopier& copier) {
    if (!page.has_contents) return;
    driver.set_poisoned(page.home, false);
    copier.download({address_of(page.contents.get()), page.home.address, page.home.bytes});
  });
}

void map_and_upload_pages(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging) {
  move_pages_side_by_side(driver, pages, take_staging, [&](SleepPage& page, PageCopier& copier) {
    map_new_memory(*driver.pages(), page);
    if (page.has_contents)
      copier.upload({page.home.address, address_of(page.contents.get()), page.home.bytes});
  });
}

}  // namespace plimsoll::detail
