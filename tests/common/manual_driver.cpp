#include "common/manual_driver.hpp"

#include <algorithm>

#include <plimsoll/size.hpp>

#include "common/simulated_commands.hpp"
#include "support/base/error.hpp"

namespace plimsoll::test {
namespace {

using detail::NativeStream;

template <class Body>
auto translated(Body body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    if (refusal.is_out_of_memory) throw detail::DriverOutOfMemory{"the simulated device is full"};
    throw Error{ErrorCode::driver_failure, "an injected fault"};
  }
}

}  // namespace

class ManualDriver::ManualFence final : public detail::Fence {
 public:
  explicit ManualFence(ManualDriver& driver) : driver_{driver} {}

  void record(NativeStream stream) override {
    translated([&] { driver_.gpu_.admit(Call::record); });
    point_ = driver_.gpu_.end_of(driver_.find(stream));
  }
  [[nodiscard]] bool is_done() const override { return driver_.gpu_.has_reached(point_); }
  void wait() const override { driver_.gpu_.run_to(point_); }

  [[nodiscard]] const SimulatedGpu::Point* point_on(const ManualDriver& driver) const {
    return &driver == &driver_ ? &point_ : nullptr;
  }

 private:
  ManualDriver& driver_;
  SimulatedGpu::Point point_;
};

ManualDriver::ManualDriver(Ability ability,
                           const std::function<void(DeviceInfo&, detail::Capabilities&)>& adjust)
    : ManualDriver{[&] {
        Description description{{.name = "manual:0",
                                 .vendor = "test",
                                 .product = "simulated GPU",
                                 .total_bytes = 16_GiB,
                                 .page_bytes = SimulatedGpu::page_bytes,
                                 .maps_pages = ability <= Ability::maps_pages,
                                 .has_pointers = ability != Ability::buffers_only},
                                {.aliases_pages = ability == Ability::aliases_pages}};
        if (ability != Ability::buffers_only)
          description.first.kinds = {MemoryKind::device, MemoryKind::pinned, MemoryKind::shareable};

        if (adjust) adjust(description.first, description.second);
        return description;
      }()} {}

ManualDriver::ManualDriver(Description description)
    : Driver{std::move(description.first), std::move(description.second)},
      Pages{this},
      gpu_{info().total_bytes} {
  provide({.pages = this});
  gpu_.allow_aliases(capabilities().aliases_pages);
}

std::shared_ptr<detail::Fence> ManualDriver::make_event(NativeStream stream) {
  event_ = make_fence();
  event_->record(stream);
  return event_;
}

void ManualDriver::touch(NativeStream stream, Range range, bool writes) {
  gpu_.enqueue(*find(stream), nullptr, {{range, writes}});
}

Address ManualDriver::take_addresses(std::size_t bytes, std::size_t alignment) {
  return translated([&] { return gpu_.reserve(bytes, alignment); });
}

detail::PageHandle ManualDriver::create_page(std::size_t bytes, detail::PageKind /*kind*/) {
  return translated([&] { return gpu_.create_page(bytes); });
}

void ManualDriver::map(Range range, detail::PageHandle page) {
  translated([&] { gpu_.map(range, page); });
}

void ManualDriver::grant_access(Range range) {
  translated([&] { gpu_.grant(range); });
}

void ManualDriver::take_chunk(detail::Chunk& chunk) {
  chunk.range.address = translated([&] { return gpu_.allocate_chunk(chunk.range.bytes); });
  if (!info().has_pointers) chunk.handle = detail::pointer_to(chunk.range.address);
}

void ManualDriver::return_chunk(const detail::Chunk& chunk) noexcept { gpu_.free_chunk(chunk.range.address); }

NativeStream ManualDriver::create_stream() {
  const std::lock_guard lock{mutex_};
  auto slot = std::ranges::find(streams_, nullptr);
  if (slot == streams_.end()) slot = streams_.emplace(slot);
  *slot = gpu_.create_stream();
  return detail::pointer_to(static_cast<Address>(slot - streams_.begin()) + 1);
}

void ManualDriver::destroy_stream(NativeStream stream) noexcept {
  const std::lock_guard lock{mutex_};
  streams_[detail::address_of(stream) - 1] = nullptr;
}

std::shared_ptr<SimulatedGpu::Stream> ManualDriver::find(NativeStream stream) {
  const std::lock_guard lock{mutex_};
  const std::size_t index = detail::address_of(stream) - 1;
  if (index < streams_.size() && streams_[index]) return streams_[index];
  gpu_.violate("a dead stream was used");
  throw Error{ErrorCode::invalid_argument, "a dead stream"};
}

detail::StreamKind ManualDriver::kind_of(NativeStream stream) const noexcept {
  if (stream == nullptr || stream == default_stream_) return detail::StreamKind::shared_default;
  return is_unordered_ ? detail::StreamKind::unordered : detail::StreamKind::ordinary;
}

std::shared_ptr<detail::Fence> ManualDriver::make_fence() {
  translated([&] { gpu_.admit(Call::make_event); });
  return std::make_shared<ManualFence>(*this);
}

void ManualDriver::order_after(NativeStream stream, const std::shared_ptr<const detail::Fence>& fence) {
  translated([&] { gpu_.admit(Call::wait); });
  const auto* manual = dynamic_cast<const ManualFence*>(fence.get());
  if (const auto* point = manual != nullptr ? manual->point_on(*this) : nullptr) {
    gpu_.order_after(*find(stream), *point);
  } else {
    // This device runs on whichever thread waits for it, and that may be inside a callback of the fence's
    // driver.
    enqueue(stream,
            [kept = fence]() mutable { std::thread{[&] { std::exchange(kept, nullptr)->wait(); }}.join(); });
  }
}

void ManualDriver::enqueue(NativeStream stream, std::function<void()> task) {
  gpu_.enqueue(*find(stream), std::move(task));
}

void ManualDriver::fill(NativeStream stream, Range range, std::uint8_t value) {
  const Work work = fill_work(range, value);
  gpu_.enqueue(*find(stream), work.run, work.accesses);
}

void ManualDriver::copy(NativeStream stream, const detail::Copy& copy) {
  translated([&] { gpu_.admit(Call::copy); });
  const Work work = copy_work(copy);
  gpu_.enqueue(*find(stream), work.run, work.accesses);
}

}  // namespace plimsoll::test
