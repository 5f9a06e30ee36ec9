#include "library/driver/cuda/cuda_mappings.hpp"

#include <algorithm>

#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

void CudaMappings::map(Range range, PageHandle page) {
  const std::lock_guard lock{mutex_};
  mappings_[range.address] = {range, page};
  ScopeExit undo{[&] { mappings_.erase(range.address); }};
  context_->checked(context_->api().map, range.address, range.bytes, 0U, page, 0U);
  undo.dismiss();
}

void CudaMappings::grant_access(Range range) {
  const std::lock_guard lock{mutex_};
  context_->checked(context_->api().set_access, range.address, range.bytes, users_.data(), users_.size());
}

void CudaMappings::unmap(Range range) noexcept {
  const std::lock_guard lock{mutex_};
  context_->quietly(context_->api().unmap, range.address, range.bytes);
  mappings_.erase(mappings_.lower_bound(range.address), mappings_.lower_bound(range.end()));
}

std::pair<Range, os::File> CudaMappings::export_page_at(Address address) const {
  const std::lock_guard lock{mutex_};
  const auto above = mappings_.upper_bound(address);
  if (above == mappings_.begin() || !std::prev(above)->second.range.contains(address))
    fail(ErrorCode::invalid_argument, "no page is mapped at {:#x}", address);
  const auto& [range, page] = std::prev(above)->second;
  int descriptor = -1;
  context_->checked(context_->api().dialect.export_page, &descriptor, page, cu::handle_type_descriptor, 0U);
  return {range, os::File{descriptor}};
}

bool CudaMappings::has_user(cu::Device device) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(users_, [&](const auto& user) { return user.location.id == device; });
}

bool CudaMappings::add_user(cu::Device device) {
  const std::lock_guard lock{mutex_};
  if (has_user(device)) return true;
  const cu::AccessDescription user{.location = {cu::location_device, device}};
  for (const auto& [address, mapping] : mappings_) {
    if (context_->call(context_->api().set_access, address, mapping.range.bytes, &user, 1U) != cu::success)
      return false;
  }
  users_.push_back(user);
  return true;
}

}  // namespace plimsoll::detail
