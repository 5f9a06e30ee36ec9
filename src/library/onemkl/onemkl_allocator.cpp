#include "library/onemkl/onemkl_allocator.hpp"

#include <atomic>
#include <thread>

#include "library/device/access.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/driver/host_task_queue.hpp"
#include "library/driver/sycl/onemkl_link.hpp"
#include "library/driver/sycl/sycl_module.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// A call of with_onemkl_loan.
struct LoanScope {
  const std::shared_ptr<OnemklLoan>& loan;
  std::exception_ptr refusal{};
};

thread_local LoanScope* loan_scope = nullptr;
thread_local DeviceCore* device_of_thread = nullptr;
/// It is null unless the heaps serve oneMKL outside loans too.
std::atomic<DeviceCore*> first_named_device{nullptr};

bool redirect_loaded_libraries();

class OnemklBlocks final : public OnemklAllocator {
 public:
  bool allocate(const OnemklRequest& request, void*& result) noexcept override {
    LoanScope* scope = loan_scope;
    try {
      if (scope != nullptr && !request.is_for(scope->loan->device().driver().default_stream()))
        scope = nullptr;
      DeviceCore* const device = scope != nullptr ? &scope->loan->device() : device_outside_loans(request);
      if (device == nullptr) return false;
      // A library that has been loaded since may be the one that frees the block.
      redirect_loaded_libraries();
      result = pointer_to(serve(request, *device, scope != nullptr ? scope->loan : nullptr));
    } catch (const OutOfMemory&) {
      // oneMKL does without a pool, and reports any other refusal as it would a full device.
      if (scope != nullptr && !scope->refusal && !request.is_lasting)
        scope->refusal = std::current_exception();
    } catch (const std::exception& error) {
      if (scope == nullptr) warn(error.what());
      if (scope != nullptr && !scope->refusal) scope->refusal = std::current_exception();
    }
    return true;
  }

  bool free(void* pointer, const LastUse& last_use) noexcept override {
    const Address address = address_of(pointer);
    // A forked child may have inherited the mutex locked, and must leave the runtime alone in any case.
    if (origin_.is_inherited()) return true;
    const std::optional<Served> block = forget(address);
    if (!block) return false;
    const bool is_late = block->thread != std::this_thread::get_id();
    const auto give_back = [=, served = *block] {
      if (served.is_in_heap) report_failure([&] { return_to_heap(*served.device, address, last_use); });
      if (served.loan) served.loan->release(served.offset, is_late);
    };
    // Another thread is most often the one for host tasks. There, anything that queues work can deadlock
    // with a thread that waits for an event, and so can a lock whose holder queues work.
    const bool must_defer = is_late && block->is_in_heap && !block->device->driver().is_gone();
    if (!must_defer || !attempt([&] { run_for_stream(this, 0, give_back); })) give_back();
    return true;
  }

  std::shared_ptr<void> count_buffer(std::size_t bytes) override {
    DeviceCore* device = device_of_thread != nullptr ? device_of_thread : first_named_device.load();
    if (loan_scope != nullptr) {
      device = &loan_scope->loan->device();
      loan_scope->loan->add(&onemkl::Need::buffer_bytes, bytes);
    }
    try {
      return device == nullptr || bytes == 0 ? nullptr : device->charge(bytes, "oneMKL buffers");
    } catch (const OutOfMemory&) {
      // oneMKL tries the device out once, with buffers of a few bytes. That must not fail.
      if (bytes < granule_bytes) return nullptr;
      if (loan_scope != nullptr) loan_scope->refusal = std::current_exception();
      throw;
    }
  }

 private:
  struct Served {
    DeviceCore* device;
    bool is_in_heap = true;
    /// It is null if the block has no place in one.
    std::shared_ptr<OnemklLoan> loan{};
    std::size_t offset = 0;
    std::thread::id thread = std::this_thread::get_id();
  };

  static DeviceCore* device_outside_loans(const OnemklRequest& request) {
    if (first_named_device == nullptr || !request.queue) return nullptr;
    return &Access::core(Device::open_for_queue("sycl", request.queue()));
  }

  Address serve(const OnemklRequest& request, DeviceCore& device, const std::shared_ptr<OnemklLoan>& loan) {
    if (loan && request.is_lasting && !loan->terms().may_make_lasting_pool) return 0;
    const std::size_t alignment = std::max(request.alignment, granule_bytes);
    Served block{&device};
    Address address = 0;
    if (loan && request.kind == MemoryKind::device && !request.is_lasting) {
      const OnemklLoan::Place place = loan->place(request.bytes, alignment);
      block = {&device, place.address == 0, loan, place.offset};
      address = place.address;
    }
    ScopeExit undo{[&] {
      if (block.loan) block.loan->release(block.offset, false);
    }};
    if (block.is_in_heap) address = take_from_heap(request, alignment, device);
    {
      const std::lock_guard lock{mutex_};
      blocks_.emplace(address, block);
    }
    undo.dismiss();
    if (loan && request.is_lasting) loan->add(&onemkl::Need::lasting_bytes, request.bytes);
    if (loan && request.kind == MemoryKind::managed) loan->add(&onemkl::Need::shared_bytes, request.bytes);
    return address;
  }

  /// oneMKL may use a block on any queue, or on the host, so it gets one that no queued work can touch.
  Address take_from_heap(const OnemklRequest& request, std::size_t alignment, DeviceCore& device) {
    AllocateOptions options{
        .alignment = alignment, .label = request.is_lasting ? "oneMKL pool" : "oneMKL", .kind = request.kind};
    // The frees of earlier calls may be on their way, in host tasks.
    if (!request.is_lasting && request.bytes <= device.budget_bytes() && has_blocks())
      options.timeout = std::chrono::seconds{1};
    const Address address = device.allocate_at_once(request.bytes, options);
    // Nobody could know not to touch it while it sleeps.
    attempt([&] { device.sleepers().keep_awake(address); });
    return address;
  }

  static void return_to_heap(DeviceCore& device, Address address, const LastUse& last_use) {
    if (last_use && !device.driver().is_gone()) {
      device.deallocate_after(address, last_use().get());
    } else {
      device.deallocate_after(address, SyncPoints{});
    }
  }

  bool has_blocks() {
    const std::lock_guard lock{mutex_};
    return !blocks_.empty();
  }

  std::optional<Served> forget(Address address) noexcept {
    const std::lock_guard lock{mutex_};
    const auto oldest = blocks_.lower_bound(address);
    if (oldest == blocks_.end() || oldest->first != address) return std::nullopt;
    return std::move(blocks_.extract(oldest).mapped());
  }

  Origin origin_;
  std::mutex mutex_;
  /// An address can be here twice: an operation's scratch may be lent again before a host task has freed it.
  std::multimap<Address, Served> blocks_;
};

bool redirect_loaded_libraries() {
  static auto& blocks = *new OnemklBlocks;  // oneMKL frees its pool when the process ends.
  static auto* const redirect = reinterpret_cast<decltype(&plimsoll_sycl_redirect_onemkl)>(
      load_module({fmt::format("libplimsoll_sycl{}.so", sycl_abi_in_use()), "", "", ErrorCode::unsupported},
                  "plimsoll_sycl_redirect_onemkl"));
  return redirect(&blocks);
}

}  // namespace

void redirect_onemkl(const DeviceCore& device) {
  device.refuse_after_fork();
  if (device.driver().capabilities().math_backend != MathBackend::sycl)
    fail(ErrorCode::invalid_argument, "oneMKL needs a SYCL device, not {}", device.driver().info().name);
  if (!redirect_loaded_libraries()) {
    fail(ErrorCode::unsupported,
         "no libmkl_sycl library is loaded. Plimsoll cannot redirect a oneMKL that is linked statically");
  }
}

void serve_onemkl_from_heaps(DeviceCore& device) {
  redirect_onemkl(device);
  device_of_thread = &device;
  DeviceCore* none = nullptr;
  first_named_device.compare_exchange_strong(none, &device);
}

void with_onemkl_loan(const std::shared_ptr<OnemklLoan>& loan, const std::function<void()>& calls) {
  redirect_onemkl(loan->device());
  loan->begin_calls();
  LoanScope scope{loan};
  const ScopeExit restore{[outer = std::exchange(loan_scope, &scope)] { loan_scope = outer; }};
  try {
    calls();
  } catch (...) {
    if (!scope.refusal) throw;
  }
  if (scope.refusal) std::rethrow_exception(scope.refusal);
}

}  // namespace plimsoll::detail
