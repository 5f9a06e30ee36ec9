#include "library/driver/cuda/cuda_page_sharing.hpp"

#include <bit>

#include "support/base/scope_exit.hpp"
#include "support/os/descriptor_server.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::array<char, 16> page_handle_mark{"plimsoll pages1"};

struct PageHandleBytes {
  std::array<char, 16> mark = page_handle_mark;
  os::DescriptorServer::Name server{};
  Range range{};
  std::uint64_t serial = 0;
  std::uint64_t unused = 0;
};

/// The server of this process's pages, which starts at the first export. The process's mutex guards it.
struct PageServer {
  Origin origin;
  std::vector<std::weak_ptr<const CudaMappings>> offered;
  os::DescriptorServer server{[this](Address address) { return answer(address); }};

  static inline PageServer* current = nullptr;

  os::DescriptorServer::Answer answer(Address address) const {
    std::unique_lock lock{process_mutex()};
    const auto candidates = offered;
    lock.unlock();
    os::DescriptorServer::Answer found;
    for (const auto& candidate : candidates) {
      const auto mappings = candidate.lock();
      if (mappings && attempt([&] { std::tie(found.range, found.file) = mappings->export_page_at(address); }))
        break;
    }
    return found;
  }
};

/// Another process's pages, side by side at addresses of this one.
class ImportedPages {
 public:
  ImportedPages(const std::shared_ptr<const CudaContext>& context, cu::Device device)
      : context_{context}, device_{device}, mappings_{context, device} {}
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  ~ImportedPages() {
    const HeapCall own;
    if (mapped_bytes_ != 0) mappings_.unmap({reserved_.address, mapped_bytes_});
    if (reserved_.bytes != 0)
      context_->quietly(context_->api().address_free, reserved_.address, reserved_.bytes);
  }

  /// Returns the address here of the range's start.
  Address map(const PageHandleBytes& handle) {
    const HeapCall own;
    const CudaApi& api = context_->api();
    const os::DescriptorClient exporter{handle.server};
    const Range theirs = between(exporter.ask(handle.range.address).range.address,
                                 exporter.ask(handle.range.end() - 1).range.end());
    context_->checked(api.address_reserve, &reserved_.address, theirs.bytes, 0U, 0U, 0U);
    reserved_.bytes = theirs.bytes;
    while (mapped_bytes_ < theirs.bytes) {
      const auto [range, file] = exporter.ask(theirs.address + mapped_bytes_);
      if (range.address != theirs.address + mapped_bytes_ || !theirs.contains(range))
        fail(ErrorCode::invalid_argument, "the exporting process has freed the block");
      PageHandle page = 0;
      context_->checked(api.dialect.import_page, &page, pointer_to(static_cast<Address>(file.get())),
                        cu::handle_type_descriptor);
      const ScopeExit release{[&] { context_->quietly(api.page_release, page); }};
      mappings_.map({reserved_.address + mapped_bytes_, range.bytes}, page);
      mapped_bytes_ += range.bytes;
    }
    mappings_.grant_access(reserved_);
    grant_peers();
    return reserved_.address + (handle.range.address - theirs.address);
  }

 private:
  /// The program may enable peer access at any time, and by calls that do not cover mapped pages.
  void grant_peers() {
    const CudaApi& api = context_->api();
    int count = 0;
    api.checked(api.device_count, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cu::Device peer = 0;
      int can_reach = 0;
      api.checked(api.device_get, &peer, ordinal);
      if (api.can_access_peer.call(&can_reach, peer, device_) == cu::success && can_reach != 0)
        static_cast<void>(mappings_.add_user(peer));
    }
  }

  std::shared_ptr<const CudaContext> context_;
  cu::Device device_;
  CudaMappings mappings_;
  Range reserved_;
  std::size_t mapped_bytes_ = 0;
};

}  // namespace

IpcHandle offer_pages(Range range, const std::shared_ptr<const CudaMappings>& mappings) {
  const std::lock_guard lock{process_mutex()};
  PageServer*& current = PageServer::current;
  if (current == nullptr || current->origin.is_inherited()) current = new PageServer;
  std::erase_if(current->offered,
                [&](const auto& known) { return known.expired() || known.lock() == mappings; });
  current->offered.push_back(mappings);
  return std::bit_cast<IpcHandle>(PageHandleBytes{.server = current->server.name(), .range = range});
}

bool is_page_handle(const IpcHandle& handle) noexcept {
  return std::bit_cast<PageHandleBytes>(handle).mark == page_handle_mark;
}

bool is_own_page_handle(const IpcHandle& handle) {
  const std::lock_guard lock{process_mutex()};
  const PageServer* own = PageServer::current;
  return own != nullptr && !own->origin.is_inherited() &&
         own->server.name() == std::bit_cast<PageHandleBytes>(handle).server;
}

std::size_t bytes_behind(const IpcHandle& handle) noexcept {
  return std::bit_cast<PageHandleBytes>(handle).range.bytes;
}

IpcHandle with_serial(const IpcHandle& handle, std::uint64_t serial) noexcept {
  auto bytes = std::bit_cast<PageHandleBytes>(handle);
  bytes.serial = serial;
  return std::bit_cast<IpcHandle>(bytes);
}

std::shared_ptr<void> import_pages(const std::shared_ptr<const CudaContext>& context, cu::Device device,
                                   const IpcHandle& handle) {
  if (is_own_page_handle(handle)) {
    fail(ErrorCode::invalid_argument,
         "a block cannot be imported in the process that exported it: use its pointer");
  }
  const auto pages = std::make_shared<ImportedPages>(context, device);
  return {pages, pointer_to(pages->map(std::bit_cast<PageHandleBytes>(handle)))};
}

}  // namespace plimsoll::detail
