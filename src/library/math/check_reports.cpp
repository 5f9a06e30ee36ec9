#include "library/math/check_reports.hpp"

#include <cstring>

#include "library/device/late_errors.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// Under the process's mutex. It is never destroyed, as work may still run at exit.
std::vector<std::shared_ptr<CheckReports>>& all_check_reports() {
  static auto* const all = new std::vector<std::shared_ptr<CheckReports>>;
  return *all;
}

std::string cause_of(const Flaw& flaw) {
  const std::string_view name = flaw.is_in_b ? "b" : "a";
  const std::string_view line = flaw.is_by_columns ? "column" : "row";
  const auto singular = [&](std::string_view how) {
    return fmt::format("the triangle is singular: {} {} of {}, counted from 0, has {} on the diagonal", line,
                       flaw.row, flaw.most, how);
  };
  switch (flaw.what) {
    case Flaw::What::first_offset:
      if (flaw.least == 1)
        return fmt::format("{}.row_offsets begins with {}, and the matrix is marked one-based", name,
                           flaw.value);
      return fmt::format("{}.row_offsets begins with {}: indices start at 0{}", name, flaw.value,
                         flaw.value == 1 ? ", and these look one-based: mark the matrix one_based()" : "");
    case Flaw::What::offset:
      return fmt::format("{}.row_offsets[{}] is {}, and must be from {} to {}", name, flaw.place, flaw.value,
                         flaw.least, flaw.most);
    case Flaw::What::last_offset:
      return fmt::format("{}.row_offsets ends with {}, not with {}{} nonzeros", name, flaw.value,
                         flaw.least == 1 ? "one more than its " : "", flaw.most);
    case Flaw::What::column:
      return fmt::format(
          "{}.columns[{}], in {} {}, is {}, and the matrix has {} {}{}: the index is out of range", name,
          flaw.place, line, flaw.row, flaw.value, flaw.most, flaw.is_by_columns ? "rows" : "columns",
          flaw.least == 1 ? ", counted from 1" : "");
    case Flaw::What::repeated_diagonal:
      return fmt::format("{} {} of the triangle, counted from 0, has more than one entry on the diagonal",
                         line, flaw.row);
    case Flaw::What::no_diagonal: return singular("no entry");
    case Flaw::What::zero_diagonal: return singular("a zero");
    case Flaw::What::pivot:
      return fmt::format("pivots[{}] is {}, and must be from 1 to {}", flaw.place, flaw.value, flaw.most);
    case Flaw::What::fingerprint:
      return "the pattern of a or b has changed since it was counted: count again";
    case Flaw::What::none:
    case Flaw::What::order:
    case Flaw::What::vanished: break;
  }
  return "the matrix was written while the run read it";
}

Error error_of(const Flaw& flaw, bool is_late) {
  const bool is_singular = flaw.what == Flaw::What::no_diagonal || flaw.what == Flaw::What::zero_diagonal;
  return {is_singular ? ErrorCode::singular : ErrorCode::invalid_argument,
          fmt::format("{}: {}{}", name_of(flaw.kind), cause_of(flaw),
                      is_late ? ". An earlier run found this, and left NaN as its result" : "")};
}

}  // namespace

std::shared_ptr<CheckReports> CheckReports::of(DeviceCore& device) {
  const std::lock_guard lock{process_mutex()};
  auto& all = all_check_reports();
  std::erase_if(all,
                [](const auto& each) { return !each->origin_.is_inherited() && each->device_.expired(); });
  for (const auto& each : all) {
    if (!each->origin_.is_inherited() && &each->driver_ == &device.driver()) return each;
  }
  late_error_raiser.store(&raise_any, std::memory_order_release);
  return all.emplace_back(std::make_shared<CheckReports>(device));
}

void* CheckReports::take_bytes(std::size_t bytes) {
  constexpr std::size_t page_bytes = std::size_t{64} << 10U;
  if (left_bytes_ < bytes) {
    std::memset(pages_.emplace_back(driver_.allocate_staging(page_bytes)).get(), 0, page_bytes);
    left_bytes_ = page_bytes;
  }
  left_bytes_ -= bytes;
  return static_cast<std::byte*>(pages_.back().get()) + left_bytes_;
}

PassSlot& CheckReports::take_pass_slot() {
  const std::lock_guard lock{mutex_};
  if (free_pass_slots_.empty()) return *static_cast<PassSlot*>(take_bytes(sizeof(PassSlot)));
  PassSlot& pass_slot = *free_pass_slots_.back();
  free_pass_slots_.pop_back();
  return pass_slot;
}

void CheckReports::return_pass_slot(PassSlot& pass_slot) noexcept {
  const std::lock_guard lock{mutex_};
  attempt([&] { free_pass_slots_.push_back(&pass_slot); });
}

ErrorSlot& CheckReports::error_slot_of(NativeStream stream) {
  const std::lock_guard lock{mutex_};
  OfStream& entry = streams_[stream];
  if (entry.error_slot == nullptr) entry.error_slot = static_cast<ErrorSlot*>(take_bytes(sizeof(ErrorSlot)));
  entry.last_user = std::this_thread::get_id();
  return *entry.error_slot;
}

void CheckReports::raise_from(const OfStream& entry, bool is_late) {
  if (entry.error_slot == nullptr || AtomicWords::load(entry.error_slot->is_full) == 0) return;
  const Flaw flaw = entry.error_slot->flaw;
  ++error_count_;
  AtomicWords::store(entry.error_slot->is_full, 0);
  throw error_of(flaw, is_late);
}

void CheckReports::raise(NativeStream stream, bool is_late) {
  // The pages have gone with it.
  if (driver_.is_gone())
    fail(ErrorCode::driver_failure, "{} is gone: it was reset, or the process is exiting",
         driver_.info().name);
  const std::lock_guard lock{mutex_};
  if (const auto known = streams_.find(stream); known != streams_.end()) raise_from(known->second, is_late);
}

std::optional<std::string> CheckReports::peek(NativeStream stream) {
  const std::lock_guard lock{mutex_};
  const auto known = streams_.find(stream);
  ErrorSlot* error_slot = known != streams_.end() ? known->second.error_slot : nullptr;
  if (error_slot == nullptr || driver_.is_gone() || AtomicWords::load(error_slot->is_full) == 0)
    return std::nullopt;
  return error_of(error_slot->flaw, true).what();
}

// A wait for one stream also tells of the thread's other streams, which that one may have waited for, as a
// job's does. It leaves the errors of other threads to them.
void CheckReports::raise_any(const DeviceCore* device, const NativeStream* stream) {
  std::unique_lock table_lock{process_mutex()};
  const std::vector all = all_check_reports();
  table_lock.unlock();
  for (const auto& each : all) {
    const auto owner = each->origin_.is_inherited() ? nullptr : each->device_.lock();
    if (!owner || (device != nullptr && owner.get() != device) || each->driver_.is_gone()) continue;
    const std::lock_guard lock{each->mutex_};
    for (const auto& [handle, entry] : each->streams_) {
      if (stream == nullptr || handle == *stream || entry.last_user == std::this_thread::get_id())
        each->raise_from(entry, true);
    }
  }
}

bool CheckReports::catches_up(NativeStream stream, std::chrono::nanoseconds& wait_time_left) {
  if (wait_time_left.count() <= 0) return false;
  std::unique_lock lock{mutex_};
  const std::shared_ptr<const Fence> missed = streams_[stream].missed;
  lock.unlock();
  // Many operations on a stream that is held up must not each spend their time for waiting.
  if (missed && !missed->is_done()) return false;

  const auto fence = driver_.make_fence();
  fence->record(stream);
  const auto end = std::chrono::steady_clock::now() + wait_time_left;
  bool is_done = false;
  while (!(is_done = fence->is_done()) && std::chrono::steady_clock::now() < end)
    driver_.pause(std::chrono::microseconds{20});
  wait_time_left = end - std::chrono::steady_clock::now();
  lock.lock();
  streams_[stream].missed = is_done ? nullptr : fence;
  return is_done;
}

}  // namespace plimsoll::detail
