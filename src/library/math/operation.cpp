#include <plimsoll/math/operation.hpp>

#include "library/device/transfers_in_flight.hpp"
#include "library/math/normal_form.hpp"
#include "library/math/operation_core.hpp"

namespace plimsoll {

detail::OperationCore& detail::OperandAccess::core(const math::Operation& operation) {
  if (operation) return *operation.core_;
  const UnwindGuard guard;
  fail(ErrorCode::invalid_argument, "the Operation handle is empty");
}

namespace math {

using detail::OperandAccess;

Operation::Operation() noexcept = default;
Operation::Operation(const Device& device, const Description& description, const Options& options) {
  const detail::UnwindGuard guard;
  core_ = std::make_unique<detail::OperationCore>(device, description, options);
}
Operation::Operation(Operation&&) noexcept = default;

Operation& Operation::operator=(Operation&& other) noexcept {
  Operation old{std::move(other)};
  std::swap(core_, old.core_);
  return *this;
}

Operation::~Operation() {
  // A forked child leaves its parent's fences and handles alone.
  if (core_ && core_->is_inherited()) (void)core_.release();
}

Needs Operation::needs() const { return OperandAccess::core(*this).needs(); }
std::vector<Needs> Operation::algorithms() const { return OperandAccess::core(*this).algorithms(); }
void Operation::choose(const Options& options) {
  const detail::UnwindGuard guard;
  OperandAccess::core(*this).choose(options);
}

void Operation::run(const Stream& stream, const Arguments& arguments, const Workspace& workspace) {
  const detail::UnwindGuard guard;
  OperandAccess::core(*this).run(stream, arguments, workspace, nullptr);
}

void Operation::run_with_events(const Stream& stream, const Arguments& arguments, const Workspace& workspace,
                                void* events) {
  const detail::UnwindGuard guard;
  detail::OperationCore& core = OperandAccess::core(*this);
  if (events == nullptr || !core.takes_events()) {
    detail::fail(ErrorCode::invalid_argument, "a run with events needs a list of them, and a SYCL stream");
  }
  core.run(stream, arguments, workspace, events);
}

std::int64_t Operation::most_nonzeros() const {
  const detail::UnwindGuard guard;
  const Description& description = OperandAccess::core(*this).description();
  if (!detail::has_stages(description.kind) && description.kind != Kind::sptranspose) {
    detail::refuse(description, "its result is not sparse");
  }
  return description.c.nonzeros;
}

void Operation::inspect(const Stream& stream, const Arguments& arguments) {
  const detail::UnwindGuard guard;
  OperandAccess::core(*this).inspect(stream, arguments);
}

std::int64_t Operation::count(const Stream& stream, const Arguments& arguments, const Workspace& workspace) {
  const detail::UnwindGuard guard;
  return OperandAccess::core(*this).count(stream, arguments, workspace);
}

std::size_t Operation::state_bytes() const { return OperandAccess::core(*this).state_bytes(); }
void Operation::values_changed() { OperandAccess::core(*this).values_changed(); }
void Operation::drop_state() { OperandAccess::core(*this).drop_state(); }

}  // namespace math
}  // namespace plimsoll
