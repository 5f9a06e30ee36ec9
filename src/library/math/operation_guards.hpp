#pragma once

#include "library/diagnostics/misuse.hpp"
#include "library/math/normal_form.hpp"
#include "library/math/operation_core.hpp"

// What one call of an operation holds for as long as it lasts.

namespace plimsoll::detail {

/// Heap memory for one call.
class OperationCore::Scratch {
 public:
  explicit Scratch(const DeviceStream& device_stream) noexcept : stream_{device_stream} {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (address_ != 0) report_failure([&] { stream_.device.deallocate(address_, stream_.ref); });
  }

  std::byte* take(std::size_t bytes, std::string_view label) {
    address_ = stream_.device.allocate(bytes, stream_.ref, {.label = label}, {});
    return static_cast<std::byte*>(pointer_to(address_));
  }
  /// Memory that no queued work touches, for a run that must not take a place in its stream.
  std::byte* take_unordered(std::size_t bytes, std::string_view label) {
    address_ = stream_.device.allocate_at_once(bytes, {.label = label});
    is_unordered_ = true;
    return static_cast<std::byte*>(pointer_to(address_));
  }
  void free_after(void* event) {
    stream_.device.deallocate_after(address_, event);
    address_ = 0;
  }
  [[nodiscard]] bool is_unordered() const noexcept { return is_unordered_; }
  [[nodiscard]] bool is_in_stream_order() const noexcept { return address_ != 0 && !is_unordered_; }

 private:
  DeviceStream stream_;
  Address address_ = 0;
  bool is_unordered_ = false;
};

struct OperationCore::Run {
  const DeviceStream& stream;
  Binding& binding;
  math::Workspace workspace;
  MatrixSource source;
  /// How much of the data is known to be sound.
  Kept sound = Kept::everything;
  Call& call = binding.call();
  Scratch scratch{stream};
};

/// Holds an operation's lock. The pressure callback can run under it, when the operation allocates.
class OperationCore::Lock {
 public:
  enum class IfNested : std::uint8_t { wait, give_up };

  explicit Lock(OperationCore& core, IfNested if_nested = IfNested::wait)
      : lock_{core.mutex_, std::defer_lock} {
    core.device_->refuse_after_fork();
    for (const Lock* outer = outer_; outer != nullptr; outer = outer->outer_) {
      if (outer->lock_.mutex() != lock_.mutex()) continue;
      if (if_nested == IfNested::give_up) return;
      refuse(core.description_, "the pressure callback cannot use the operation that is short of memory");
    }
    // The thread that has this lock may be in the callback too, and want the one that we have.
    if (if_nested == IfNested::give_up && (outer_ != nullptr || PressureHandler::is_running())) {
      if (!lock_.try_lock()) return;
    } else {
      lock_.lock();
    }
    innermost = this;
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { innermost = outer_; }

  explicit operator bool() const noexcept { return lock_.owns_lock(); }

 private:
  static inline thread_local const Lock* innermost = nullptr;
  const Lock* outer_ = innermost;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace plimsoll::detail
