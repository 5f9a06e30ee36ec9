// What can be asked of the SYCL driver without SYCL's headers. kernels.cpp has the rest.

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "common/process.hpp"
#include "common/rig.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/owned_stream.hpp"
#include "library/driver/peers.hpp"
#include "library/driver/sycl/sycl_module.hpp"
#include "support/base/error.hpp"

namespace plimsoll::test {
namespace {

using SyclDriver = Rig;

TEST_P(SyclDriver, AnAdoptedStreamOutlivesItsDestruction) {
  detail::NativeStream stream = driver_->create_stream();
  const std::uint64_t id = driver_->stream_id(stream);
  EXPECT_EQ(driver_->adopt_stream(stream), stream);
  driver_->destroy_stream(stream);
  EXPECT_EQ(driver_->stream_id(stream), id);
  driver_->synchronize(stream);
  driver_->release_stream(stream);
  EXPECT_EQ(driver_->stream_id(stream), 0U);
  EXPECT_EQ(driver_->kind_of(nullptr), detail::StreamKind::shared_default);
}

TEST_P(SyclDriver, ItsOwnQueuesAreAtHomeInTheDefaultContext) {
  const detail::QueueLocation home = detail::locate_queue("sycl", driver_->default_stream());
  EXPECT_EQ(home.index, 0U);
  EXPECT_EQ(home.context, "");
  EXPECT_TRUE(driver_->peers()->connect(*home.open(false)));
  EXPECT_FALSE(driver_->peers()->connect(*detail::open_driver("host:0", true)));
}

TEST_P(SyclDriver, ErrorsKeepTheirTypesOutsideTheModule) {
  EXPECT_THROW(static_cast<void>(driver_->allocate_chunk(2 * driver_->info().total_bytes)),
               detail::DriverOutOfMemory);
  EXPECT_THAT([&] { return driver_->bind_argument(nullptr, 0, 0, 0); },
              throws_error(ErrorCode::unsupported, "sycl:0"));
}

TEST_P(SyclDriver, KnowsItsMemory) {
  const std::size_t free_before = driver_->free_bytes();
  const detail::Address on_device = driver_->allocate_chunk(64_MiB).range.address;
  const detail::Address pinned = driver_->allocate_chunk(2_MiB, {MemoryKind::pinned}).range.address;
  EXPECT_LT(driver_->free_bytes(), free_before);
  EXPECT_EQ(driver_->classify(on_device + 5), detail::ForeignMemory::device);
  EXPECT_EQ(driver_->classify(pinned + 5), detail::ForeignMemory::pinned);
  EXPECT_EQ(driver_->classify(detail::address_of(&free_before)), detail::ForeignMemory::unknown);
  driver_->free_chunk(on_device);
  driver_->free_chunk(pinned);
}

TEST_P(SyclDriver, PollingAloneFinishesWork) {
  const detail::OwnedStream stream{*driver_};
  const detail::Range range = driver_->allocate_chunk(2_MiB).range;
  const auto fence = driver_->make_fence();
  driver_->fill(stream.get(), range, 1);
  fence->record(stream.get());
  EXPECT_TRUE(eventually([&] { return fence->is_done(); }));
  driver_->free_chunk(range.address);
}

TEST_P(SyclDriver, AForkedChildIsRefused) {
  const pid_t child = fork();
  if (child == 0) {
    const auto is_refused = [](auto call) { return testing::Value(call, throws_error(ErrorCode::forked)); };
    const bool is_safe = driver_->is_gone() && is_refused([&] { return driver_->create_stream(); }) &&
                         is_refused([] { return detail::resolve_device("sycl"); });
    _exit(is_safe ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_P(SyclDriver, AProgramLeavesSilentlyWithBlocksInGlobals) {
  for (const char* ending : {"return", "exit"}) {
    const Finished finished = run_program({TEST_PROGRAM_PATH, ending}, {"PLIMSOLL_DEVICE=sycl:0"});
    EXPECT_EQ(finished.status, 0) << ending;
    EXPECT_EQ(finished.err, "") << ending;
  }
}

TEST_P(SyclDriver, TheModuleMovesWithItsPrefixAndIsOptional) {
  namespace fs = std::filesystem;
  const Scratch prefix;
  const auto devices = [&] {
    const Finished finished = run_program({prefix.path("bin/plimsoll"), "devices"});
    EXPECT_EQ(finished.status, 0) << finished.err;
    EXPECT_THAT(finished.out, HasSubstr("host:0"));
    return finished.out;
  };
  fs::create_directories(prefix.path("bin"));
  fs::create_directories(prefix.path("lib/plimsoll"));
  fs::copy(COMMAND_PATH, prefix.path("bin/plimsoll"));
  EXPECT_THAT(devices(), HasSubstr("PLIMSOLL_SYCL_ROOT"));

  const std::string file = "libplimsoll_sycl" + std::to_string(detail::sycl_abi_in_use()) + ".so";
  const std::string name = "lib/plimsoll/" + file;
  const fs::path build = fs::path{COMMAND_PATH}.parent_path().parent_path();
  const std::string module = prefix.write(name, "damaged");
  EXPECT_THAT(devices(), HasSubstr(file + " cannot be loaded"));
  fs::copy(build / "lib/libplimsoll.so", module, fs::copy_options::overwrite_existing);
  EXPECT_THAT(devices(), HasSubstr("install both from one build"));
  fs::copy(build / name, module, fs::copy_options::overwrite_existing);
  EXPECT_THAT(devices(), HasSubstr("sycl:0"));
}

PLIMSOLL_RUN_ON(SyclDriver, std::vector<std::string>{"sycl"});

}  // namespace
}  // namespace plimsoll::test
