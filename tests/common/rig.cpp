#include "common/rig.hpp"

#include "common/cuda_extras.hpp"
#include "common/hip_extras.hpp"
#include "common/manual_driver.hpp"
#include "library/device/access.hpp"
#include "library/driver/catalog.hpp"

namespace plimsoll::test {
namespace {

constexpr std::size_t staging_bytes = 1_MiB;

Ability ability_of(const std::string& rig) {
  if (rig.ends_with("no_aliases")) return Ability::maps_pages;
  if (rig.ends_with("buffers")) return Ability::buffers_only;
  return rig.ends_with("plain") ? Ability::plain_allocations : Ability::aliases_pages;
}

}  // namespace

void Rig::SetUp() {
  const std::string& rig = GetParam();
  if (rig.starts_with("manual")) {
    const auto manual = std::make_shared<ManualDriver>(ability_of(rig));
    gpu_ = &manual->gpu();
    driver_ = manual;
  } else {
    const std::string family = rig.substr(0, rig.find('_'));
    std::string name;
    try {
      name = detail::resolve_device(family + ":0");
    } catch (const Error& error) {
      GTEST_SKIP() << "lacks its device: " << error.what();
    }
    driver_ = detail::open_driver(name, !rig.ends_with("plain"));
    if (rig.ends_with("pointers") && !driver_->info().has_pointers)
      GTEST_SKIP() << "the device has no pointers";
    if (rig.ends_with("mapped") && !driver_->info().maps_pages) GTEST_SKIP() << "the device maps no pages";
    if (const CudaExtras cuda; family == "cuda" && cuda.stand_in_gpu != nullptr) cuda.stand_in_gpu(0, &gpu_);
    if (family == "hip") gpu_ = simulated_hip_gpu();
    if (rig.ends_with("stand_in") && gpu_ == nullptr) GTEST_SKIP() << "needs the stand-in for its library";
  }
  staging_ = driver_->allocate_staging(staging_bytes);
  set_misuse_handler([this](const Error& error) { misuses_.push_back(error); });
  if (gpu_ != nullptr) gpu_->take_peak_bytes();
}

void Rig::TearDown() {
  set_misuse_handler({});
  if (gpu_ != nullptr) {
    gpu_->end_faults();
    gpu_->set_taken_by_others(0);
  }
  for (const Device& device : devices_) {
    validate(device);
    device.set_pressure_callback({});
  }
  if (system_) validate(system_);
  devices_.clear();
  if (system_) {
    EXPECT_EQ(system_.statistics().reserved_bytes, 0U);
  }
  for (const Error& error : misuses_) ADD_FAILURE() << "unexpected misuse: " << error.what();
  if (gpu_ == nullptr) return;
  EXPECT_THAT(gpu_->take_violations(), testing::IsEmpty());
  EXPECT_EQ(gpu_->object_count(), 0U) << "a destroyed heap left something in the driver";
}

Device Rig::open_on(std::shared_ptr<detail::Driver> driver, std::optional<std::size_t> budget_bytes,
                    bool debug) {
  auto core = detail::Access::core(system()).shared_from_this();
  return devices_.emplace_back(detail::Access::device(detail::DeviceCore::create(
      std::move(driver), {.budget_bytes = budget_bytes,
                          .debug = debug,
                          .system = [kept = std::move(core)]() mutable { return kept; }})));
}

const Device& Rig::system() {
  if (!system_)
    system_ = detail::Access::device(detail::DeviceCore::create(detail::open_driver("system", true), {}));
  return system_;
}

void Rig::write(const Stream& stream, void* pointer, std::size_t bytes, std::uint8_t value) {
  driver_->fill(stream.native(), {detail::address_of(pointer), bytes}, value);
}

const std::uint8_t& Rig::read_later(const Stream& stream, const void* pointer) {
  std::uint8_t& byte = static_cast<std::uint8_t*>(staging_.get())[staged_bytes_++ % staging_bytes];
  driver_->copy(stream.native(), {detail::address_of(&byte), detail::address_of(pointer), 1});
  return byte;
}

testing::AssertionResult Rig::holds(const Stream& stream, const void* pointer, std::size_t bytes,
                                    std::uint8_t value) {
  std::map<std::size_t, const std::uint8_t*> samples{{bytes - 1, nullptr}};
  for (std::size_t offset = 0; offset < bytes; offset += 1_MiB) samples[offset] = nullptr;
  for (auto& [offset, byte] : samples) byte = &read_later(stream, static_cast<const char*>(pointer) + offset);
  stream.synchronize();
  for (const auto& [offset, byte] : samples) {
    if (*byte != value) return testing::AssertionFailure() << "byte " << offset << " is " << int{*byte};
  }
  return testing::AssertionSuccess();
}

std::size_t sum_of_parts(const Statistics& statistics) {
  return statistics.live_bytes + statistics.cached_bytes + statistics.waiting_bytes +
         statistics.stranded_bytes + statistics.graph_bytes + statistics.reserved_bytes;
}

void validate(const Device& device) {
  detail::DeviceCore& core = detail::Access::core(device);
  EXPECT_NO_THROW(core.heap().validate());
  core.kind_heaps().for_each([](auto& each) { EXPECT_NO_THROW(each.heap.validate()); });
  for (const auto& arena : core.arenas().all()) EXPECT_NO_THROW(arena->heap.validate());
  const Statistics statistics = device.statistics();
  EXPECT_EQ(sum_of_parts(statistics), statistics.held_bytes);
  EXPECT_LE(statistics.held_bytes, statistics.budget_bytes);
}

bool eventually(const std::function<bool()>& condition) {
  for (int round = 0; round < 5000; ++round) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return false;
}

}  // namespace plimsoll::test
