#include "command/replay/replay.hpp"

#include <algorithm>
#include <chrono>

#include "command/replay/verifier.hpp"
#include "library/device/access.hpp"
#include "support/trace/run_heap.hpp"

namespace plimsoll::detail {
namespace {

std::size_t most_bytes_on(const Driver& driver) {
  return driver.capabilities().overcommits ? std::max(1_TiB, driver.info().total_bytes)
                                           : driver.info().total_bytes;
}

class Replayer {
 public:
  Replayer(const Workload& workload, const std::shared_ptr<Driver>& driver, Device device,
           const ReplayOptions& options)
      : device_{std::move(device)}, slots_(workload.slot_count) {
    if (options.has_run_heap)
      run_heap_ = DeviceCore::create(driver, {.heap_group = Access::core(device_).heap_group()});
    std::vector<NativeStream> handles;
    handles.reserve(workload.stream_count);
    for (std::size_t index = 0; index < workload.stream_count; ++index) {
      handles.push_back(streams_.emplace_back(device_.make_stream()).native());
    }
    if (options.verify) verifier_.emplace(Access::core(device_).driver(), std::move(handles));
  }

  void run(const Workload::Step& step, std::size_t number) {
    Slot& slot = slots_[step.slot];
    if (slot.outside || step.origin != Workload::Step::Origin::heap) {
      if (step.action == Workload::Step::Action::allocate) slot.outside = take_outside(step);
      if (step.action == Workload::Step::Action::free) slot.outside = nullptr;
      return;
    }
    const Stream& stream = streams_[step.stream];
    switch (step.action) {
      case Workload::Step::Action::allocate: {
        const AllocateOptions options{.alignment = std::size_t{1} << step.alignment_bits,
                                      .label = step.label != 0 ? label_text(step.label) : "",
                                      .kind = step.kind};
        slot = {device_.allocate_block(step.bytes, stream, options), number, step.stream};
        if (verifier_) verifier_->stamp(slot.range(), slot.serial, stream.native());
        break;
      }
      case Workload::Step::Action::use: device_.declare_use(slot.block, stream); break;
      case Workload::Step::Action::free:
        // The program ordered the two streams in some way that the trace does not show.
        if (step.stream != slot.stream) stream.wait_for(streams_[slot.stream]);
        if (verifier_) verifier_->check(slot.range(), slot.serial, stream.native());
        device_.deallocate(std::exchange(slot.block, {}), stream);
        break;
    }
  }

  /// Checks the blocks that were never freed too.
  void finish() {
    if (!verifier_) return;
    for (const Slot& slot : slots_)
      verifier_->check(slot.range(), slot.serial, streams_[slot.stream].native());
    verifier_->flush();
  }

 private:
  struct Slot {
    Block block;
    std::uint64_t serial = 0;
    std::uint16_t stream = 0;
    /// It holds a block that is not from the device's own heaps.
    std::shared_ptr<void> outside{};
    [[nodiscard]] Range range() const noexcept { return {block.id, block.bytes}; }
  };

  std::shared_ptr<void> take_outside(const Workload::Step& step) {
    if (!run_heap_ || step.origin == Workload::Step::Origin::driver || step.bytes == 0)
      return device_.charge(step.bytes);
    const Address address = run_heap_->take_untraced(run_heap_->heap(), step.bytes, run_heap_alignment, 0);
    return {pointer_to(address), [this](void* block) { run_heap_->return_untraced(address_of(block)); }};
  }

  Device device_;
  std::shared_ptr<DeviceCore> run_heap_;
  std::vector<Stream> streams_;
  std::vector<Slot> slots_;
  std::optional<Verifier> verifier_;
};

}  // namespace

ReplayResult replay(const Workload& workload, const std::shared_ptr<Driver>& driver,
                    const ReplayOptions& options) {
  DeviceCore::Settings settings = options.device;
  if (!settings.budget_bytes) settings.budget_bytes = most_bytes_on(*driver);
  const Device device = Access::device(DeviceCore::create(driver, settings));
  Replayer replayer{workload, driver, device, options};

  ReplayResult result;
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < workload.steps.size() && result.fits(); ++index) {
    if (options.progress && index % 1024 == 0) {
      options.progress("replaying", static_cast<double>(index) / static_cast<double>(workload.steps.size()));
    }
    try {
      replayer.run(workload.steps[index], index + 1);
    } catch (const OutOfMemory& error) {
      result.failure = error.what();
      result.failed_step = index + 1;
    }
  }
  replayer.finish();
  result.seconds = std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  result.statistics = device.statistics();
  return result;
}

LeastBudget find_least_budget(const Workload& workload, const std::shared_ptr<Driver>& driver,
                              ReplayOptions options, double tolerance) {
  const std::size_t page_bytes = driver->info().page_bytes;
  const std::size_t most_pages = most_bytes_on(*driver) / page_bytes;
  const Progress progress = options.progress;
  LeastBudget least;
  const auto fits = [&](std::size_t pages) {
    const std::string activity = fmt::format("trying {}", format_size(pages * page_bytes));
    if (progress)
      options.progress = [&](std::string_view /*inner*/, double fraction) { progress(activity, fraction); };
    options.device.budget_bytes = pages * page_bytes;
    ReplayResult result = replay(workload, driver, options);
    const bool did_fit = result.fits();
    if (did_fit) least.bytes = pages * page_bytes;
    if (did_fit || !least.bytes) least.result = std::move(result);
    return did_fit;
  };
  if (workload.peak_live_bytes == 0 && fits(0)) return least;

  // The answer is nearly always within 1% of the peak, so look there first.
  std::size_t failing = std::min(excess(workload.peak_live_bytes, 1) / page_bytes, most_pages - 1);
  std::size_t fitting = 0;
  for (std::size_t step = (failing / 100) + 1; !fits(fitting = std::min(failing + step, most_pages));
       step *= 2) {
    if (fitting == most_pages) return least;
    failing = fitting;
  }
  while (static_cast<double>(fitting - failing) > std::max(1.0, tolerance * static_cast<double>(failing))) {
    const std::size_t middle = failing + ((fitting - failing) / 2);
    (fits(middle) ? fitting : failing) = middle;
  }
  return least;
}

}  // namespace plimsoll::detail
