#include "command/replay/dry_driver.hpp"

#include <plimsoll/size.hpp>

#include "library/driver/pages.hpp"
#include "support/abi/cuda_abi.hpp"
#include "support/trace/device_traits.hpp"

namespace plimsoll::detail {
namespace {

class FinishedFence final : public Fence {
 public:
  void record(NativeStream /*stream*/) override {}
  [[nodiscard]] bool is_done() const override { return true; }
  void wait() const override {}
};

class DryDriver final : public Driver, public Pages {
 public:
  DryDriver(std::uint64_t traits, std::function<void()> before_taking)
      : Driver{{.name = "dry:0",
                .vendor = {},
                .product = {},
                .total_bytes = 4_TiB,
                .page_bytes = cu::page_bytes,
                .maps_pages = (traits & device_traits::heap_maps_pages) != 0,
                .kinds = {MemoryKind::device, MemoryKind::managed, MemoryKind::shareable}},
               {.aliases_pages = (traits & device_traits::pages_have_one_address) == 0,
                .frees_wait = (traits & device_traits::frees_wait) != 0}},
        Pages{this},
        before_taking_{std::move(before_taking)} {
    provide({.pages = this});
  }

  std::size_t free_bytes() override { return info().total_bytes; }

  /// Addresses go down, as those of the operating system do.
  Address take_addresses(std::size_t bytes, std::size_t alignment) override {
    return lowest_ = round_down(lowest_ - bytes, std::max(alignment, cu::page_bytes));
  }
  void return_addresses(Range /*range*/) noexcept override {}
  PageHandle create_page(std::size_t /*bytes*/, PageKind /*kind*/) override { return ++last_number_; }
  void release_page(PageHandle /*page*/, std::size_t /*bytes*/) noexcept override {}
  void map(Range /*range*/, PageHandle /*page*/) override { before_taking_(); }
  void unmap(Range /*range*/) noexcept override {}

  void take_chunk(Chunk& chunk) override {
    before_taking_();
    chunk.range.address = take_addresses(chunk.range.bytes, 1);
  }
  void return_chunk(const Chunk& /*chunk*/) noexcept override {}

  NativeStream create_stream() override { return pointer_to(++last_number_); }
  void destroy_stream(NativeStream /*stream*/) noexcept override {}
  NativeStream default_stream() override { return pointer_to(1); }
  [[nodiscard]] StreamKind kind_of(NativeStream stream) const noexcept override {
    return address_of(stream) == 1 ? StreamKind::shared_default : StreamKind::ordinary;
  }
  std::uint64_t stream_id(NativeStream stream) override { return address_of(stream); }
  void check_stream(NativeStream /*stream*/) override {}

  std::shared_ptr<Fence> make_fence() override { return std::make_shared<FinishedFence>(); }
  void order_after(NativeStream /*stream*/, const std::shared_ptr<const Fence>& /*fence*/) override {}
  void synchronize(NativeStream /*stream*/) override {}
  void synchronize_device() override {}

  void enqueue(NativeStream /*stream*/, std::function<void()> task) override { task(); }
  void fill(NativeStream /*stream*/, Range /*range*/, std::uint8_t /*value*/) override {}
  void copy(NativeStream /*stream*/, const Copy& /*copy*/) override {}

 private:
  std::function<void()> before_taking_;
  Address lowest_ = Address{1} << 63U;
  /// It numbers streams and pages. The default stream is the first.
  std::uint64_t last_number_ = 1;
};

}  // namespace

std::shared_ptr<Driver> open_dry_driver(std::uint64_t traits, std::function<void()> before_taking) {
  return std::make_shared<DryDriver>(traits, std::move(before_taking));
}

}  // namespace plimsoll::detail
