#include <plimsoll/buffer.hpp>
#include <plimsoll/shared_range.hpp>

#include "library/api/submission.hpp"
#include "library/buffer/buffer_core.hpp"
#include "library/buffer/buffer_evictor.hpp"
#include "library/buffer/command_group.hpp"
#include "library/device/late_errors.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/driver/command_groups.hpp"

namespace plimsoll {

void Device::set_spilling(bool is_on, const SpillOptions& options) const {
  detail::Access::core(*this).refuse_after_fork();
  detail::BufferEvictor::of(*core_).set_spilling(is_on, options);
}

namespace detail {
namespace {

/// Calls `work` with the stream and its device, or with null for the host.
template <class Work>
auto with_device_stream(const Stream* stream, Work work) {
  if (stream == nullptr) return work(nullptr);
  // A command group has been paced as a whole.
  const DeviceStream device_stream = stream_for_submission(*stream, current_command_group != nullptr ? 0 : 1);
  return work(&device_stream);
}

/// Throws if the view could close before its command is queued, or if that command would go elsewhere.
void check_command_group(const Stream& stream) {
  DeviceCore& device = Access::core(stream);
  device.refuse_after_fork();
  if (current_command_group == nullptr) {
    if (CommandGroups* groups = device.driver().command_groups()) groups->refuse_unexpected_group();
  } else if (const Stream& target = current_command_group->stream();
             &Access::core(target) != &device || target.native() != stream.native()) {
    fail(
        ErrorCode::invalid_argument,
        "a view inside plimsoll::submit must be opened on the stream that the command group is submitted to");
  }
}

}  // namespace

CommandGroup::CommandGroup(const Stream& stream) : stream_{stream} {
  const UnwindGuard guard;
  if (current_command_group != nullptr)
    fail(ErrorCode::invalid_argument, "calls of plimsoll::submit cannot be nested");
  const Driver& driver = stream_for_submission(stream).driver();
  if (driver.command_groups() == nullptr)
    fail(ErrorCode::invalid_argument, "{} is not a SYCL device", driver.info().name);
  driver.command_groups()->expect_group(true);
  current_command_group = this;
}

CommandGroup::~CommandGroup() {
  current_command_group = nullptr;
  Access::core(stream_).driver().command_groups()->expect_group(false);
}

void CommandGroup::close_after(void* event) noexcept {
  CommandGroups& groups = *Access::core(stream_).driver().command_groups();
  current_command_group = nullptr;
  groups.expect_group(false);
  groups.offer_end(stream_.native(), event);
  views_.clear();
  groups.offer_end(nullptr, nullptr);
}

RawView::~RawView() {
  if (ticket_ == 0) return;
  if (stream_ && current_command_group != nullptr) {
    current_command_group->close_at_end(std::move(*this));
    return;
  }
  std::optional<DeviceStream> device_stream;
  if (stream_)
    device_stream.emplace(
        DeviceStream{Access::core(stream_), Access::ref(stream_), Access::timeline_for_uses(stream_)});
  core_->close(ticket_, device_stream ? &*device_stream : nullptr);
}

RawBuffer::RawBuffer(const void* data, Shape shape, HostData how, std::shared_ptr<void> owner,
                     const BufferOptions& options) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_on_host(address_of(data), how, std::move(owner));
}

RawBuffer::RawBuffer(Shape shape, const Stream& stream, const BufferOptions& options, Site site) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_uninitialized(stream_for_submission(stream), site);
}

RawBuffer::RawBuffer(void* pointer, Shape shape, const Stream& stream, std::function<void()> release,
                     const BufferOptions& options) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_on_device(stream_for_submission(stream), address_of(pointer), std::move(release));
}

RawBuffer::RawBuffer(const SharedRange& range, const BufferOptions& options)
    : core_{BufferCore::create({range.size_bytes()}, options)} {
  auto memory = SharedMemory::find(address_of(range.data()));
  if (!memory) fail(ErrorCode::invalid_argument, "the SharedRange handle is empty");
  core_->start_in(std::move(memory));
}

BufferCore& RawBuffer::core() const {
  if (core_) return *core_;
  const UnwindGuard guard;
  fail(ErrorCode::invalid_argument, "the Buffer holds nothing: it was never assigned, or was moved from");
}

std::size_t RawBuffer::size() const noexcept { return core_ ? core_->count() : 0; }

std::uint64_t RawBuffer::version() const { return core().version(); }

RawView RawBuffer::open(const Stream* stream, Intent intent, Part part, Site site) const {
  const UnwindGuard guard;
  if (stream != nullptr) check_command_group(*stream);
  const auto [ticket, block] = with_device_stream(stream, [&](const DeviceStream* device_stream) {
    return core().open(device_stream, intent, part, site);
  });
  RawView view;
  view.core_ = core_;
  if (stream != nullptr) view.stream_ = *stream;
  view.ticket_ = ticket;
  view.block_ = block;
  if (stream == nullptr && intent != Intent::write) raise_late_error();
  return view;
}

void RawBuffer::prefetch(const Stream* stream, Part part, Site site) const {
  const UnwindGuard guard;
  with_device_stream(stream,
                     [&](const DeviceStream* device_stream) { core().prefetch(device_stream, part, site); });
}

void RawBuffer::copy_from(Source from, const Stream& stream, Part part, Site site) const {
  const UnwindGuard guard;
  const DeviceStream device_stream = stream_for_submission(stream);
  if (const std::uint64_t ticket = core().open(&device_stream, Intent::write, part, site, &from).ticket)
    core_->close(ticket, &device_stream);
}

void RawBuffer::evict(const Device& device) const {
  const UnwindGuard guard;
  core().evict(Access::core(device));
}
void RawBuffer::settle() const {
  const UnwindGuard guard;
  core().settle();
  raise_late_error();
}
void RawBuffer::set_pinned(bool is_pinned) const { core().set_pinned(is_pinned); }
void RawBuffer::set_priority(int priority) const { core().set_priority(priority); }
BufferStatistics RawBuffer::statistics() const { return core().statistics(); }

}  // namespace detail
}  // namespace plimsoll
