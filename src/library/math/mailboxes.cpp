#include "library/math/mailboxes.hpp"

#include <cstring>

#include "library/device/late_errors.hpp"
#include "library/math/atomic_words.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// Under the process's mutex. It is never destroyed, as work may still run at exit.
std::vector<std::shared_ptr<Mailboxes>>& all_mailboxes() {
  static auto* const all = new std::vector<std::shared_ptr<Mailboxes>>;
  return *all;
}

std::string cause_of(const Flaw& flaw) {
  const std::string_view name = flaw.is_in_b ? "b" : "a";
  const auto singular = [&](std::string_view how) {
    return fmt::format("the triangle is singular: row {} of {}, counted from 0, has {} on the diagonal",
                       flaw.row, flaw.most, how);
  };
  const auto column = [&] {
    return fmt::format("{}.columns[{}], in row {}, is {}", name, flaw.place, flaw.row, flaw.value);
  };
  switch (flaw.what) {
    case Flaw::What::first_offset:
      return fmt::format("{}.row_offsets begins with {}: indices start at 0{}", name, flaw.value,
                         flaw.value == 1 ? ", and these look one-based" : "");
    case Flaw::What::offset:
      return fmt::format("{}.row_offsets[{}] is {}, and must be from {} to {}", name, flaw.place, flaw.value,
                         flaw.least, flaw.most);
    case Flaw::What::last_offset:
      return fmt::format("{}.row_offsets ends with {}, not with {} nonzeros", name, flaw.value, flaw.most);
    case Flaw::What::column:
      return fmt::format("{}, and the matrix has {} columns: the index is out of range", column(), flaw.most);
    case Flaw::What::order:
      return fmt::format(
          "{} and follows {}: columns must ascend, so the row is unsorted or has a column twice", column(),
          flaw.least);
    case Flaw::What::no_diagonal: return singular("no entry");
    case Flaw::What::zero_diagonal: return singular("a zero");
    case Flaw::What::pivot:
      return fmt::format("pivots[{}] is {}, and must be from 1 to {}", flaw.place, flaw.value, flaw.most);
    case Flaw::What::fingerprint:
      return "the pattern of a or b has changed since it was counted: count again";
    case Flaw::What::none:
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

std::shared_ptr<Mailboxes> Mailboxes::of(DeviceCore& device) {
  const std::lock_guard lock{process_mutex()};
  auto& all = all_mailboxes();
  std::erase_if(all,
                [](const auto& each) { return !each->origin_.is_inherited() && each->device_.expired(); });
  for (const auto& each : all) {
    if (!each->origin_.is_inherited() && &each->driver_ == &device.driver()) return each;
  }
  late_error_raiser.store(&raise_any, std::memory_order_release);
  return all.emplace_back(std::make_shared<Mailboxes>(device));
}

void* Mailboxes::carve(std::size_t bytes) {
  constexpr std::size_t page_bytes = std::size_t{64} << 10U;
  if (left_bytes_ < bytes) {
    std::memset(pages_.emplace_back(driver_.allocate_staging(page_bytes)).get(), 0, page_bytes);
    left_bytes_ = page_bytes;
  }
  left_bytes_ -= bytes;
  return static_cast<std::byte*>(pages_.back().get()) + left_bytes_;
}

Receipt& Mailboxes::take_receipt() {
  const std::lock_guard lock{mutex_};
  if (free_receipts_.empty()) return *static_cast<Receipt*>(carve(sizeof(Receipt)));
  Receipt& receipt = *free_receipts_.back();
  free_receipts_.pop_back();
  return receipt;
}

void Mailboxes::return_receipt(Receipt& receipt) noexcept {
  const std::lock_guard lock{mutex_};
  attempt([&] { free_receipts_.push_back(&receipt); });
}

Mailbox& Mailboxes::mailbox_of(NativeStream stream) {
  const std::lock_guard lock{mutex_};
  OfStream& entry = streams_[stream];
  if (entry.mailbox == nullptr) entry.mailbox = static_cast<Mailbox*>(carve(sizeof(Mailbox)));
  entry.last_user = std::this_thread::get_id();
  return *entry.mailbox;
}

void Mailboxes::raise_from(const OfStream& entry, bool is_late) {
  if (entry.mailbox == nullptr || AtomicWords::load(entry.mailbox->is_full) == 0) return;
  const Flaw flaw = entry.mailbox->flaw;
  ++error_count_;
  AtomicWords::store(entry.mailbox->is_full, 0);
  throw error_of(flaw, is_late);
}

void Mailboxes::raise(NativeStream stream, bool is_late) {
  // The pages have gone with it.
  if (driver_.is_gone())
    fail(ErrorCode::driver_failure, "{} is gone: it was reset, or the process is exiting",
         driver_.info().name);
  const std::lock_guard lock{mutex_};
  if (const auto known = streams_.find(stream); known != streams_.end()) raise_from(known->second, is_late);
}

std::optional<std::string> Mailboxes::peek(NativeStream stream) {
  const std::lock_guard lock{mutex_};
  const auto known = streams_.find(stream);
  Mailbox* mailbox = known != streams_.end() ? known->second.mailbox : nullptr;
  if (mailbox == nullptr || driver_.is_gone() || AtomicWords::load(mailbox->is_full) == 0)
    return std::nullopt;
  return error_of(mailbox->flaw, true).what();
}

// A wait for one stream also tells of the thread's other streams, which that one may have waited for, as a
// job's does. It leaves the errors of other threads to them.
void Mailboxes::raise_any(const DeviceCore* device, const NativeStream* stream) {
  std::unique_lock table_lock{process_mutex()};
  const std::vector all = all_mailboxes();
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

bool Mailboxes::catches_up(NativeStream stream, std::chrono::nanoseconds& patience) {
  if (patience.count() <= 0) return false;
  std::unique_lock lock{mutex_};
  const std::shared_ptr<const Fence> missed = streams_[stream].missed;
  lock.unlock();
  // Many operations on a stream that is held up must not each spend their patience.
  if (missed && !missed->is_done()) return false;

  const auto fence = driver_.make_fence();
  fence->record(stream);
  const auto end = std::chrono::steady_clock::now() + patience;
  bool is_done = false;
  while (!(is_done = fence->is_done()) && std::chrono::steady_clock::now() < end)
    driver_.pause(std::chrono::microseconds{20});
  patience = end - std::chrono::steady_clock::now();
  lock.lock();
  streams_[stream].missed = is_done ? nullptr : fence;
  return is_done;
}

}  // namespace plimsoll::detail
