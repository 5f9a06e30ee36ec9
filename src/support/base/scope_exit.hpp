#pragma once

#include <utility>

namespace plimsoll::detail {

/// Runs an action when its scope ends, unless dismissed.
template <class Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) noexcept : action_{std::move(action)} {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() {
    if (armed_) action_();
  }

  void dismiss() noexcept { armed_ = false; }

 private:
  Action action_;
  bool armed_ = true;
};

}  // namespace plimsoll::detail
