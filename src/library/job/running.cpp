// A job's arena and its runs.
//
// A run begins and ends on the caller's stream, and the job's streams branch from it and meet it again. So no
// step overlaps a step of another run, nor what the caller does in between.

#include <algorithm>

#include "library/api/submission.hpp"
#include "library/job/core.hpp"
#include "library/transfer/transfer.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::job {

Core::~Core() {
  if (base_ != 0) device_.deallocate(pointer_to(base_), home_);
}

bool Core::is_inherited() const noexcept { return Access::core(device_).is_inherited(); }

void Core::set_home_stream(const Stream& stream) {
  DeviceCore& device = Access::core(device_);
  device.refuse_after_fork();
  if (DeviceStream{device, Access::ref(stream, device)}.is_capturing()) {
    fail(ErrorCode::unsupported, "a graph cannot capture a job");
  }
  if (phase_ == Phase::reserved) stream.wait_for(home_);
  home_ = stream;
}

void Core::reserve(const Stream& stream) {
  refuse_within_step("reserve or run");
  set_home_stream(stream);
  if (phase_ == Phase::reserved) return;
  if (phase_ == Phase::declaring) (void)plan({});

  Driver& driver = Access::core(device_).driver();
  join_fence_ = driver.make_fence();
  for (const StepRecord& step : steps_) {
    for (const Moment awaited : step.waits) {
      if (auto& end = steps_[awaited - 1].end; !end) end = driver.make_fence();
    }
  }
  if (arena_bytes_ != 0) {
    const Arena arena = device_.reserve(arena_bytes_ + guard_bytes());
    base_ = address_of(device_.allocate(arena_bytes_, stream, {.label = "job", .arena = &arena}));
    arena_ = arena;
  }
  for (ArrayRecord& array : arrays_) {
    if (array.role != Role::external && array.bytes != 0) array.address = base_ + array.offset;
  }
  phase_ = Phase::reserved;
}

void Core::run(const Stream& stream) {
  reserve(stream);
  ++run_count_;
  for (ArrayRecord& array : arrays_) array.version += array.outlasts_runs() ? 0U : 1U;

  phase_ = Phase::running;
  const ScopeExit finish{[&] {
    join();
    // Only the host's steps reach ordinary memory, which an error's unwinding may free.
    if (!externals_.empty() && Access::core(device_).driver().capabilities().runs_host_code)
      note_work_on_host_memory({Access::core(device_), Access::ref(home_)});
    phase_ = Phase::reserved;
  }};
  bool has_met = false;
  for (const Stream& branch : streams_) {
    if (branch.native() == home_.native()) continue;
    if (!std::exchange(has_met, true)) join_fence_->record(home_.native());
    stream_for_submission(branch).driver().order_after(branch.native(), join_fence_);
  }
  for (Moment moment = 1; moment <= steps_.size(); ++moment) run_step(moment);
}

void Core::run_step(Moment moment) {
  const StepRecord& step = steps_[moment - 1];
  const Stream& stream = stream_of(moment - 1);
  Driver& driver = Access::core(device_).driver();
  for (const Moment awaited : step.waits) driver.order_after(stream.native(), steps_[awaited - 1].end);

  ScopeExit note_writes{[&] {
    for (const Slice& write : step.writes) ++arrays_[write.array].version;
  }};
  if (step.call) {
    naming(step, [&] { run_math(moment); });
    note_writes.dismiss();
  } else {
    // In a queue that is out of order, only Plimsoll's own work keeps its place by itself.
    if (const DeviceStream device_stream = stream_for_submission(stream); device_stream.ref.is_unordered)
      device_stream.wait_for(device_stream);
    JobContext context{*this, moment - 1};
    step.kernel(context);
  }
  if (step.end) step.end->record(stream.native());
}

void Core::join() noexcept {
  Driver& driver = Access::core(device_).driver();
  for (const Stream& branch : streams_) {
    if (branch.native() == home_.native()) continue;
    const bool has_joined = attempt([&] {
      join_fence_->record(branch.native());
      driver.order_after(home_.native(), join_fence_);
    });
    if (!has_joined) attempt([&] { branch.synchronize(); });
  }
}

void* Core::locate(const AnyJobArray& array) {
  const Slice slice = slice_of(array);
  ArrayRecord& record = arrays_[slice.array];
  refuse_within_step("data");
  if (record.role == Role::temporary) {
    reject("{} is a temporary, which only steps can reach", in_quotes(record.name));
  }
  if (phase_ < Phase::reserved && record.role != Role::external) {
    reject("{} has no address yet: call reserve first", in_quotes(record.name));
  }
  // The caller may write through the result. The arrays of a sparse result are asked for to be read.
  if (record.role == Role::kept && !record.holds_result) ++record.version;
  return pointer_to(record.address + slice.offset);
}

void Core::changed(const AnyJobArray& array) { ++arrays_[slice_of(array).array].version; }

void* Core::reach(std::size_t step, const AnyJobArray& array, bool writes) const {
  const Slice asked = slice_of(array);
  const StepRecord& record = steps_[step];
  const auto covers = [&](const Slice& declared) {
    return declared.array == asked.array &&
           Range{declared.offset, declared.bytes}.contains(Range{asked.offset, asked.bytes});
  };
  if (std::ranges::none_of(writes ? record.writes : record.reads, covers)) {
    reject("{} asks to {} bytes {} to {} of {}, and did not declare that", record.name,
           writes ? "write" : "read", asked.offset, asked.offset + asked.bytes,
           in_quotes(arrays_[asked.array].name));
  }
  return pointer_to(arrays_[asked.array].address + asked.offset);
}

}  // namespace plimsoll::detail::job
