// SimulatedGpu's memory and faults.

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "common/simulated_gpu.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

using detail::between;
using detail::pointer_to;

constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

SimulatedGpu::SimulatedGpu(std::size_t total_bytes)
    : file_{memfd_create("simulated gpu", MFD_CLOEXEC)}, total_bytes_{total_bytes} {}

Address SimulatedGpu::reserve(std::size_t bytes, std::size_t alignment) {
  const Lock lock{mutex_};
  admit(Call::reserve);
  alignment = std::max(alignment, page_bytes);
  void* pointer = mmap(nullptr, bytes + alignment, PROT_NONE, unbacked, -1, 0);
  if (pointer == MAP_FAILED) throw Refusal{true};
  const Address start = detail::address_of(pointer);
  const Address address = detail::align_up(start, alignment);
  if (address != start) munmap(pointer, address - start);
  munmap(pointer_to(address + bytes), start + alignment - address);
  reservations_[address] = bytes;
  return address;
}

void SimulatedGpu::unreserve(Range range) {
  const Lock lock{mutex_};
  const auto found = reservations_.find(range.address);
  if (found == reservations_.end() || found->second != range.bytes) {
    violate("freed addresses that were not reserved as such");
    return;
  }
  const auto mapping = mappings_.lower_bound(range.address);
  if (mapping != mappings_.end() && mapping->first < range.end()) violate("freed addresses that are mapped");
  munmap(pointer_to(range.address), range.bytes);
  reservations_.erase(found);
}

bool SimulatedGpu::is_reserved(Address address) const {
  const auto above = reservations_.upper_bound(address);
  return above != reservations_.begin() && address - std::prev(above)->first < std::prev(above)->second;
}

bool SimulatedGpu::owns(Address address) {
  const Lock lock{mutex_};
  return is_reserved(address);
}

bool SimulatedGpu::is_mapped(std::uint64_t page) const {
  return std::ranges::any_of(mappings_, [&](const auto& entry) { return entry.second.page.address == page; });
}

std::uint64_t SimulatedGpu::create_page(std::size_t bytes, bool is_on_host) {
  const Lock lock{mutex_};
  admit(Call::create);
  if (bytes == 0 || bytes % page_bytes != 0) violate("a page's size is not a multiple of the granularity");
  if (bytes > (is_on_host ? total_bytes_ - host_bytes() : free_bytes())) throw Refusal{true};
  if (ftruncate(file_.get(), static_cast<off_t>(file_bytes_ + bytes)) != 0) throw Refusal{};
  if (is_on_host) {
    host_pages_[file_bytes_] = bytes;
  } else {
    used_bytes_ += bytes;
    if (card_used_bytes_ != nullptr) *card_used_bytes_ += bytes;
  }
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  pages_[file_bytes_] = bytes;
  return std::exchange(file_bytes_, file_bytes_ + bytes);
}

void SimulatedGpu::release_page(std::uint64_t page) {
  const Lock lock{mutex_};
  if (const auto entry = pages_.extract(page)) {
    free_if_unused({page, entry.mapped()});
  } else {
    violate("released an unknown page");
  }
}

void SimulatedGpu::free_if_unused(Range page) {
  if (pages_.contains(page.address) || is_mapped(page.address)) return;
  if (host_pages_.erase(page.address) == 0) {
    used_bytes_ -= page.bytes;
    if (card_used_bytes_ != nullptr) *card_used_bytes_ -= page.bytes;
  }
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(page.address),
            static_cast<off_t>(page.bytes));
}

void SimulatedGpu::map(Range range, std::uint64_t page) {
  const Lock lock{mutex_};
  admit(Call::map);
  const auto found = pages_.find(page);
  const bool is_whole =
      found != pages_.end() && found->second == range.bytes && range.address % page_bytes == 0;
  if (!is_whole || !is_reserved(range.address) || !is_reserved(range.end() - 1) ||
      !pages_under(range).empty() || (!allows_aliases_ && is_mapped(page))) {
    violate(
        "a page must be mapped whole, aligned, into reserved and unmapped addresses, and twice only if "
        "allowed");
    throw Refusal{};
  }
  if (mmap(pointer_to(range.address), range.bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file_.get(),
           static_cast<off_t>(page)) == MAP_FAILED) {
    throw Refusal{true};
  }
  mappings_[range.address] = {{page, range.bytes}};
}

void SimulatedGpu::grant(Range range) {
  const Lock lock{mutex_};
  admit(Call::grant);
  for (Address address = range.address; address != range.end();) {
    const auto mapping = mappings_.find(address);
    if (mapping == mappings_.end()) {
      violate("set access on a range that is not whole mappings");
      throw Refusal{};
    }
    mapping->second.is_accessible = true;
    address += mapping->second.page.bytes;
  }
  mprotect(pointer_to(range.address), range.bytes, PROT_READ | PROT_WRITE);
}

Address SimulatedGpu::allocate_chunk(std::size_t bytes) {
  const Lock lock{mutex_};
  admit(Call::chunk);
  bytes = detail::round_up(bytes, page_bytes);
  const std::uint64_t page = create_page(bytes);
  const detail::ScopeExit release{[&] { release_page(page); }};
  const Range range{reserve(bytes, page_bytes), bytes};
  try {
    map(range, page);
    grant(range);
  } catch (const Refusal&) {
    if (mappings_.contains(range.address)) unmap(range);
    unreserve(range);
    throw;
  }
  return range.address;
}

void SimulatedGpu::free_chunk(Address address) {
  const Lock lock{mutex_};
  const Range range{address, reservations_.at(address)};
  unmap(range);
  unreserve(range);
}

std::vector<Range> SimulatedGpu::physical(Range range) {
  const Lock lock{mutex_};
  std::vector<Range> pieces;
  for (Address address = range.address; address < range.end(); address += pieces.back().bytes) {
    const auto above = mappings_.upper_bound(address);
    if (above == mappings_.begin()) return {};
    const auto& [start, mapping] = *std::prev(above);
    if (address - start >= mapping.page.bytes || !mapping.is_accessible) return {};
    pieces.push_back({mapping.page.address + (address - start),
                      between(address, std::min(range.end(), start + mapping.page.bytes)).bytes});
  }
  return pieces;
}

std::vector<Range> SimulatedGpu::pages_under(Range range) {
  const Lock lock{mutex_};
  std::vector<Range> pages;
  auto mapping = mappings_.upper_bound(range.address);
  if (mapping != mappings_.begin()) --mapping;
  for (; mapping != mappings_.end() && mapping->first < range.end(); ++mapping) {
    if (mapping->first + mapping->second.page.bytes > range.address) pages.push_back(mapping->second.page);
  }
  return pages;
}

void SimulatedGpu::admit(Call call) {
  const Lock lock{mutex_};
  ++call_counts_[call];
  if (refuses_everything_) throw Refusal{true};
  if (calls_to_failure_ == 0 || std::ranges::count(failing_calls_, call) == 0) return;
  if (--calls_to_failure_ == 0) throw Refusal{refusal_};
}

void SimulatedGpu::fail_call(std::vector<Call> calls, unsigned k, Refusal refusal) {
  const Lock lock{mutex_};
  failing_calls_ = std::move(calls);
  calls_to_failure_ = k;
  refusal_ = refusal;
}

bool SimulatedGpu::end_faults() {
  const Lock lock{mutex_};
  refuses_everything_ = false;
  return std::exchange(calls_to_failure_, 0) == 0;
}

void SimulatedGpu::refuse_everything() {
  const Lock lock{mutex_};
  refuses_everything_ = true;
}

void SimulatedGpu::set_taken_by_others(std::size_t bytes) {
  const Lock lock{mutex_};
  taken_by_others_ = bytes;
}

void SimulatedGpu::violate(const std::string& what) {
  const Lock lock{mutex_};
  violations_.push_back(what);
}

std::vector<std::string> SimulatedGpu::take_violations() {
  const Lock lock{mutex_};
  return std::exchange(violations_, {});
}

std::size_t SimulatedGpu::free_bytes() {
  const Lock lock{mutex_};
  const std::size_t used_bytes = card_used_bytes_ != nullptr ? card_used_bytes_->load() : used_bytes_;
  return detail::excess(total_bytes_, used_bytes + taken_by_others_);
}

std::size_t SimulatedGpu::used_bytes() {
  const Lock lock{mutex_};
  return used_bytes_;
}

std::size_t SimulatedGpu::host_bytes() {
  const Lock lock{mutex_};
  std::size_t bytes = 0;
  for (const auto& [page, page_size] : host_pages_) bytes += page_size;
  return bytes;
}

bool SimulatedGpu::is_on_host(Address address) {
  const Lock lock{mutex_};
  const std::vector<Range> pages = pages_under({address, 1});
  return !pages.empty() && host_pages_.contains(pages.front().address);
}

std::size_t SimulatedGpu::take_peak_bytes() {
  const Lock lock{mutex_};
  return std::exchange(peak_bytes_, used_bytes_);
}

std::uint64_t SimulatedGpu::call_count(Call call) {
  const Lock lock{mutex_};
  return call_counts_[call];
}

std::size_t SimulatedGpu::object_count() {
  const Lock lock{mutex_};
  return reservations_.size() + pages_.size() + mappings_.size();
}

}  // namespace plimsoll::test
