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
  std::memcpy(pointer_to(copy.to), pointer_to(copy.from), copy.bytes);
}

/// Does the copies of one thread.
class PageCopier {
 public:
  /// If `slabs` is empty, the driver gets the ordinary memory itself.
  PageCopier(Driver& driver, Range slabs) noexcept : driver_{driver}, memory_{slabs} {}
  PageCopier(const PageCopier&) = delete;
  PageCopier& operator=(const PageCopier&) = delete;
  /// After a failure too, no copy may outlive its memory.
  ~PageCopier() {
    attempt([&] { finish(); });
  }

  /// The first touch of the host's memory sets the pace here, and larger parts or a second slab only slow it.
  void download(const Copy& whole) {
    constexpr std::size_t largest_part_bytes = std::size_t{2} << 20U;
    in_parts(whole, std::min(memory_.bytes, largest_part_bytes), [&](const Copy& part) {
      on_device({memory_.address, part.from, part.bytes});
      finish();
      copy_on_this_thread({part.to, memory_.address, part.bytes});
    });
  }

  /// The host fills one slab while the device reads the other.
  void upload(const Copy& whole) {
    const std::size_t slab_bytes = memory_.bytes / fences_.size();
    in_parts(whole, slab_bytes, [&](const Copy& part) {
      const std::size_t index = part_count_++ % fences_.size();
      const Address slab = memory_.address + (index * slab_bytes);
      std::shared_ptr<Fence>& fence = fences_.at(index);
      if (!fence) fence = driver_.make_fence();
      fence->wait();
      copy_on_this_thread({slab, part.from, part.bytes});
      on_device({part.to, slab, part.bytes});
      fence->record(stream());
    });
  }

  /// Returns once all its copies are complete.
  void finish() {
    if (stream_) driver_.synchronize(stream_->get());
  }

 private:
  template <class Stage>
  void in_parts(const Copy& whole, std::size_t part_bytes, Stage stage) {
    if (memory_.bytes == 0) {
      driver_.info().host_accessible ? copy_on_this_thread(whole) : on_device(whole);
      return;
    }
    for (std::size_t offset = 0; offset < whole.bytes; offset += part_bytes)
      stage({whole.to + offset, whole.from + offset, std::min(part_bytes, whole.bytes - offset)});
  }

  NativeStream stream() { return stream_ ? stream_->get() : stream_.emplace(driver_).get(); }
  void on_device(const Copy& copy) { driver_.copy(stream(), copy); }

  Driver& driver_;
  Range memory_;
  std::optional<OwnedStream> stream_;
  std::array<std::shared_ptr<Fence>, slabs_per_copier> fences_;
  std::size_t part_count_ = 0;
};

/// Calls `move(page, copier)` for each page, and throws the first failure once all threads have stopped.
template <class Move>
void move_pages_side_by_side(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging,
                             Move move) {
  const std::size_t threads = std::min({most_page_copiers, pool_threads(), pages.size()});
  const std::size_t moved_bytes = bytes_of_contents(pages);
  const std::size_t copier_bytes = slabs_per_copier * slab_bytes_for(moved_bytes);
  std::shared_ptr<void> slabs;
  // A sleep takes as much as a wake needs, which then finds it in the cache.
  // Contents that fill the limit on host memory must still be able to return.
  if (!driver.info().host_accessible && moved_bytes != 0)
    attempt([&] { slabs = take_staging(threads * copier_bytes); });

  std::atomic<std::size_t> next_page{0};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  parallel_for(threads, threads, [&](std::size_t share, std::size_t /*worker*/) {
    try {
      PageCopier copier{
          driver, slabs ? Range{address_of(slabs.get()) + (share * copier_bytes), copier_bytes} : Range{}};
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
