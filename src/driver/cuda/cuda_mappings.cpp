#include "driver/cuda/cuda_mappings.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace plimsoll::detail {

template <class Step>
void CudaMappings::for_each_part(Range range, Step step) const {
  if (context_.api().dialect.spans_mappings) {
    step(range);
    return;
  }
  std::for_each(bytes_at_.lower_bound(range.address), bytes_at_.lower_bound(range.end()),
                [&](const auto& mapping) { step(Range{mapping.first, mapping.second}); });
}

void CudaMappings::map(Range range, PageHandle page) {
  const std::lock_guard lock{mutex_};
  bytes_at_[range.address] = range.bytes;
  ScopeExit undo{[&] { bytes_at_.erase(range.address); }};
  context_.checked(context_.api().map, range.address, range.bytes, 0U, page, 0U);
  undo.dismiss();
}

void CudaMappings::grant_access(Range range) {
  const std::lock_guard lock{mutex_};
  for_each_part(range, [&](Range part) {
    context_.checked(context_.api().set_access, part.address, part.bytes, users_.data(), users_.size());
  });
}

void CudaMappings::unmap(Range range) noexcept {
  const std::lock_guard lock{mutex_};
  for_each_part(range, [&](Range part) { context_.quietly(context_.api().unmap, part.address, part.bytes); });
  bytes_at_.erase(bytes_at_.lower_bound(range.address), bytes_at_.lower_bound(range.end()));
}

bool CudaMappings::has_user(cu::Device device) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(users_, [&](const auto& user) { return user.location.id == device; });
}

bool CudaMappings::add_user(cu::Device device) {
  const std::lock_guard lock{mutex_};
  if (has_user(device)) return true;
  const cu::AccessDescription user{.location = {cu::location_device, device}};
  for (const auto& [address, bytes] : bytes_at_) {
    if (context_.call(context_.api().set_access, address, bytes, &user, 1U) != cu::success) return false;
  }
  users_.push_back(user);
  return true;
}

}  // namespace plimsoll::detail
