#include "library/residency/sleep_copies.hpp"

#include <algorithm>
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
constexpr std::size_t copiers_slab_bytes = std::size_t{2} << 20U;

/// Does the copies of one thread, and waits for each. The other threads keep the link busy meanwhile.
class PageCopier {
 public:
  /// Without a slab, the driver gets the ordinary memory itself.
  PageCopier(Driver& driver, Address slab) noexcept : driver_{driver}, slab_{slab} {}

  void download(const Copy& whole) {
    in_parts(whole, [&](const Copy& part) {
      on_device({slab_, part.from, part.bytes});
      on_host({part.to, slab_, part.bytes});
    });
  }

  void upload(const Copy& whole) {
    in_parts(whole, [&](const Copy& part) {
      on_host({slab_, part.from, part.bytes});
      on_device({part.to, slab_, part.bytes});
    });
  }

 private:
  template <class Stage>
  void in_parts(const Copy& whole, Stage stage) {
    if (slab_ == 0) {
      driver_.info().host_accessible ? on_host(whole) : on_device(whole);
      return;
    }
    for (std::size_t offset = 0; offset < whole.bytes; offset += copiers_slab_bytes)
      stage({whole.to + offset, whole.from + offset, std::min(copiers_slab_bytes, whole.bytes - offset)});
  }

  static void on_host(const Copy& copy) noexcept {
    std::memcpy(pointer_to(copy.to), pointer_to(copy.from), copy.bytes);
  }

  void on_device(const Copy& copy) {
    if (!stream_) stream_.emplace(driver_);
    driver_.copy(stream_->get(), copy);
    driver_.synchronize(stream_->get());
  }

  Driver& driver_;
  Address slab_;
  std::optional<OwnedStream> stream_;
};

/// Calls `move(page, copier)` for each page, and throws the first failure once all threads have stopped.
template <class Move>
void move_pages_side_by_side(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging,
                             Move move) {
  const std::size_t threads = std::min({most_page_copiers, pool_threads(), pages.size()});
  std::shared_ptr<void> slabs;
  // Contents that fill the limit on host memory must still be able to return.
  if (!driver.info().host_accessible && std::ranges::any_of(pages, &SleepPage::has_contents))
    attempt([&] { slabs = take_staging(threads * copiers_slab_bytes); });

  std::vector<std::optional<PageCopier>> copiers(threads);
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  parallel_for(pages.size(), threads, [&](std::size_t index, std::size_t worker) {
    if (has_failed) return;
    std::optional<PageCopier>& copier = copiers[worker];
    if (!copier) copier.emplace(driver, slabs ? address_of(slabs.get()) + (worker * copiers_slab_bytes) : 0);
    try {
      move(pages[index], *copier);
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

void drop_contents(std::span<SleepPage> pages) noexcept {
  parallel_for(pages.size(), most_page_copiers,
               [&](std::size_t index, std::size_t /*worker*/) { pages[index].contents = nullptr; });
}

}  // namespace plimsoll::detail
