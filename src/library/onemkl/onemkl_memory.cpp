#include <plimsoll/onemkl_memory.hpp>

#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/onemkl/onemkl_allocator.hpp"

namespace plimsoll::onemkl {
namespace {

using detail::Access;
using detail::fail;
using detail::OnemklLoan;

std::shared_ptr<OnemklLoan> required(std::shared_ptr<OnemklLoan> loan) {
  if (!loan) fail(ErrorCode::invalid_argument, "the Workspace handle is empty");
  return loan;
}

void run_calls(const std::shared_ptr<OnemklLoan>& loan, const std::function<void()>& calls) {
  if (!calls) fail(ErrorCode::invalid_argument, "the calls are empty");
  detail::with_onemkl_loan(loan, calls);
}

void check_lent_memory(detail::DeviceCore& device, detail::Range memory) {
  if (memory.bytes == 0) return;
  const void* const start = detail::pointer_to(memory.address);
  if (memory.address % detail::granule_bytes != 0)
    fail(ErrorCode::invalid_argument, "the workspace at {} is not aligned to 256 bytes", start);
  if (const auto block = find_block(device, memory.address)) {
    if (memory.bytes <= block->range.end() - memory.address) return;
    fail(ErrorCode::invalid_argument, "the workspace of {} bytes at {} goes past the end of its block",
         memory.bytes, start);
  }
  if (device.driver().classify(memory.address) != detail::ForeignMemory::device) {
    fail(ErrorCode::invalid_argument, "the workspace at {} is not memory of {}", start,
         device.driver().info().name);
  }
}

}  // namespace

void use_heap(const Device& device) { detail::serve_onemkl_from_heaps(Access::core(device)); }

Need measure(const Stream& stream, const std::function<void()>& calls) {
  const auto loan = std::make_shared<OnemklLoan>(Access::core(stream), detail::LoanTerms{});
  run_calls(loan, calls);
  return loan->need();
}

Workspace::Workspace(const Stream& stream, void* memory, std::size_t bytes) {
  detail::DeviceCore& device = Access::core(stream);
  const detail::Range range{detail::address_of(memory), bytes};
  detail::redirect_onemkl(device);
  check_lent_memory(device, range);
  loan_ = std::make_shared<OnemklLoan>(
      device, detail::LoanTerms{.memory = range, .may_use_heap = false, .wait_for_work = [stream] {
                                  stream.synchronize();
                                }});
}

Workspace& Workspace::operator=(Workspace&& other) noexcept {
  Workspace taken{std::move(other)};
  loan_.swap(taken.loan_);
  return *this;
}

Workspace::~Workspace() {
  if (loan_ && !loan_->device().is_inherited()) detail::report_failure([&] { loan_->end(); });
}

void Workspace::run(const std::function<void()>& calls) { run_calls(required(loan_), calls); }

std::size_t Workspace::live_bytes() const { return required(loan_)->live_bytes(); }

void Workspace::end() { required(loan_)->end(); }

}  // namespace plimsoll::onemkl
