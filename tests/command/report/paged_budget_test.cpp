// The least budget of a run that paged, against the pager itself.

#include <random>

#include "command/report/script.hpp"
#include "common/labels.hpp"
#include "library/residency/paging_rig.hpp"

namespace plimsoll::test {
namespace {

/// It allocates a block in a slot or, without bytes, frees the slot's.
struct SlotRequest {
  std::size_t slot = 0;
  std::size_t bytes = 0;
};
using SlotRequests = std::vector<SlotRequest>;

/// Where the gate does not work, pages go to the host without being copied, which is faster.
report::Report report_under_budget(const SlotRequests& requests, std::size_t budget_bytes,
                                   bool gate_works = true) {
  const auto driver = std::make_shared<ManualDriver>(
      Ability::aliases_pages, [](DeviceInfo& /*info*/, detail::Capabilities& can) { can.host_pages = true; });
  ManualGate gate;
  gate.driver = driver.get();
  gate.refuses = !gate_works;
  const Device device = detail::Access::device(detail::DeviceCore::create(
      driver, {.budget_bytes = budget_bytes, .host_limit_bytes = 8_GiB, .gate = &gate}));
  const Stream stream = device.make_stream();
  Script script;
  std::map<std::size_t, std::pair<void*, std::uint64_t>> live;
  for (const auto& [slot, bytes] : requests) {
    if (bytes == 0) {
      device.deallocate(live.at(slot).first, stream);
      script.free(live.extract(slot).mapped().second);
      continue;
    }
    void* const block = device.allocate(bytes, stream, {.overflow = true});
    if (const auto record = std::exchange(gate.last_record, {}); record.on_host_bytes != 0) {
      script.add({.kind = Event::Kind::paging,
                  .address = record.on_host_bytes,
                  .arena = record.peak_live_page_bytes});
    }
    live[slot] = {block, script.allocate(0, bytes, Event::Source::heap)};
  }
  for (const auto& [slot, block] : live) device.deallocate(block.first, stream);
  return report_of(script);
}

void expect_least_budget_to_avoid_paging(const SlotRequests& requests) {
  std::map<std::size_t, std::size_t> sizes;
  std::size_t live_bytes = 0;
  std::size_t peak_bytes = 0;
  for (const auto& [slot, bytes] : requests) {
    live_bytes += bytes - std::exchange(sizes[slot], bytes);
    peak_bytes = std::max(peak_bytes, live_bytes);
  }
  const report::Report paged = report_under_budget(requests, peak_bytes * 7 / 10, false);
  ASSERT_TRUE(paged.processes.at(0).devices.at(0).paging);
  EXPECT_LE(paged.least_budget_bytes, (peak_bytes * 7 / 5) + (8 * mib));
  EXPECT_FALSE(report_under_budget(requests, paged.least_budget_bytes).processes.at(0).devices.at(0).paging);
}

// They would take a sanitizer long.
PLIMSOLL_LABEL_SUITE(PagedBudget, "skip_sanitizers");

TEST(PagedBudget, AvoidsPagingInRandomPrograms) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random{seed};
    std::vector<bool> is_live(16U << (seed % 4));
    SlotRequests requests;
    for (int step = 0; step < 600; ++step) {
      const std::size_t slot = random() % is_live.size();
      const std::size_t most_bytes = (8 * mib) << (random() % 5);
      requests.push_back({slot, is_live[slot] ? 0 : 1 + (random() % most_bytes)});
      is_live[slot].flip();
    }
    expect_least_budget_to_avoid_paging(requests);
  }
}

TEST(PagedBudget, AvoidsPagingWhereNewBlocksAreTooLargeForTheHoles) {
  for (const std::size_t bytes : {3 * mib / 2, 5 * mib, 20 * mib}) {
    SCOPED_TRACE(bytes);
    SlotRequests requests;
    for (std::size_t slot = 0; slot < 160; ++slot) requests.push_back({slot, bytes});
    for (std::size_t slot = 0; slot < 160; slot += 2) requests.push_back({slot, 0});
    for (std::size_t slot = 160; slot < 260; ++slot) requests.push_back({slot, bytes * 3 / 2});
    expect_least_budget_to_avoid_paging(requests);
  }
}

}  // namespace
}  // namespace plimsoll::test
