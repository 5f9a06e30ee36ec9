#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

PLIMSOLL_LABEL_SUITE(Layer, "pocl intel");

TEST(Layer, BuffersThatCommandsStillHoldAreABacklog) {
  const Observation seen = play("released_buffers");
  EXPECT_THAT(seen.alarms(), ElementsAre("backlog"));
  EXPECT_EQ(seen.finding("backlog").at("bytes"), 64 * mib);
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 64);
}

TEST(Layer, EventsThatCommandsStillHoldAreABacklog) {
  const Observation seen = play("released_events");
  EXPECT_THAT(seen.alarms(), ElementsAre("backlog"));
  EXPECT_EQ(seen.objects_left(), 0);
}

TEST(Layer, ARequestWaitsForBuffersThatOnlyCommandsHold) {
  const Observation seen = play("released_slow_buffers", {"--budget", "4MiB"});
  EXPECT_THAT(seen.all(Event::Kind::failure), IsEmpty());
  EXPECT_LE(seen.report.at("peak_live_bytes"), 4 * mib);
}

TEST(Layer, ARequestWaitsAsLongAsCommandsFinish) {
  EXPECT_EQ(play("long_queue", {"--budget", "6MiB"}).out, "granted\n");
}

TEST(Layer, AMappingEndsWithItsBlock) {
  const auto copies = play("freed_while_mapped").copies();
  EXPECT_EQ(copies.size(), 20);
  EXPECT_THAT(copies, Each(Pair(Event::Direction::from_device, mib)));
}

TEST(Layer, ACallbackIsNotHeldBack) {
  const Observation seen = play("callback", {"--max-in-flight", "2"});
  EXPECT_EQ(seen.all(Event::Kind::submit).size(), 6);
  EXPECT_EQ(seen.count_of(Event::Notice::limit_passed), 0);
  EXPECT_EQ(seen.commands_left(), 0);
}

PLIMSOLL_LABEL_CASE(Layer, AProgramMayCloseTheLoader, "cuda_loader");
TEST(Layer, AProgramMayCloseTheLoader) {
  const Observation seen = observe({CLOSING_PROGRAM_PATH});
  EXPECT_EQ(seen.status, 0) << seen.err;
  EXPECT_EQ(seen.commands_left(), 1);
}

PLIMSOLL_LABEL_SUITE(Pocl, "pocl");

TEST(Pocl, AContextHasTheBudgetsOfAllItsDevices) {
  const Observation seen =
      observe({scene_program(), "two_devices"}, {"--budget", "6MiB"}, {"POCL_DEVICES=pthread pthread"});
  EXPECT_EQ(seen.out, "granted\ngranted\nrefused\n") << seen.err;
}

TEST(Layer, PartsTakeNoMemoryAndKeepTheWhole) {
  using enum Event::Direction;
  const Observation seen = play("parts_and_images");
  const auto blocks = seen.all(Event::Kind::allocate);
  ASSERT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 256 * 256 * 4, mib));
  EXPECT_EQ(blocks[1].other, number_of(Event::Source::image));
  EXPECT_EQ(blocks[2].other, number_of(Event::Source::registered));
  EXPECT_THAT(seen.bytes_of(Event::Kind::release), ElementsAre(mib, 256 * 256 * 4, 4 * mib));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  EXPECT_THAT(seen.copies(), ElementsAre(Pair(to_device, 1000), Pair(from_device, 2000),
                                         Pair(to_device, 3000), Pair(to_device, 4000)));
  EXPECT_EQ(seen.all(Event::Kind::copy).at(0).address, blocks[0].address);
  EXPECT_EQ(seen.all(Event::Kind::copy).at(0).alignment, mib + 4096);
}

TEST(Layer, AnImageDrawsOnTheBudget) {
  const Observation seen = observe({scene_program(), "parts_and_images"}, {"--budget", "4MiB"});
  EXPECT_THAT(seen.err, HasSubstr("error -4"));
  EXPECT_THAT(seen.bytes_of(Event::Kind::failure), ElementsAre(256 * 256 * 4));
  EXPECT_EQ(play("parts_and_images", {"--budget", "4MiB", "--overflow", "host"})
                .count_of(Event::Notice::overflow_began),
            1);
}

PLIMSOLL_LABEL_CASE(Layer, AProgramCannotTell, "cuda_loader");
TEST(Layer, AProgramCannotTell) {
  const Observation seen = play("look");
  EXPECT_EQ(seen.out, run_program({scene_program(), "look"}).out);
  EXPECT_THAT(seen.all(Event::Kind::failure), IsEmpty());
  EXPECT_EQ(seen.objects_left(), 0);
}

class Quirks : public testing::Test {
 protected:
  static constexpr const char* layer = "OPENCL_LAYERS=" QUIRKS_LAYER_PATH;

  void SetUp() override {
    if (run_program({"env", layer, "QUIRK=lazy", scene_program(), "known_amounts"}).status == 0) {
      GTEST_SKIP() << "it lacks its device: only a loader with layers takes the one that adds quirks";
    }
  }
};

PLIMSOLL_LABEL_SUITE(Quirks, "pocl intel");

TEST_F(Quirks, ACallbackThatAReleaseRunsMayWaitForAnotherThread) {
  const Observation seen =
      observe({"timeout", "60", scene_program(), "known_amounts"}, {}, {layer, "QUIRK=calls_back"});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.err, "called back\n");
}

TEST_F(Quirks, ACardHasOneBudgetThroughCudaAndOpenCl) {
  const char* const folders = std::getenv("LD_LIBRARY_PATH");
  const std::string search =
      "LD_LIBRARY_PATH=" STAND_IN_DIRECTORY ":" + std::string{folders != nullptr ? folders : ""};
  for (const Words& options : {Words{"--budget", "8MiB"}, Words{"--budget", "8MiB", "--heap"}}) {
    const Observation seen =
        observe({scene_program(), "beside_cuda"}, options, {layer, "QUIRK=nvidia", search});
    EXPECT_EQ(seen.out, "granted\nrefused\ngranted\nrefused\n") << seen.err;
  }
}

TEST_F(Quirks, ALaunchThatLacksMemoryIsAFailure) {
  const Observation seen = observe({scene_program(), "known_amounts"}, {}, {layer, "QUIRK=lazy"});
  EXPECT_THAT(seen.err, HasSubstr("error -4"));
  EXPECT_THAT(seen.labels_of(Event::Kind::failure), ElementsAre("advance"));
  EXPECT_THAT(seen.alarms(), ElementsAre("out_of_memory"));
}

PLIMSOLL_LABEL_CASE(Layer, ALoaderWithoutLayersIsSaid, "cuda_loader");
TEST(Layer, ALoaderWithoutLayersIsSaid) {
  const Words command{"sh", "-c", "LD_PRELOAD=$LD_PRELOAD:" PLAIN_LOADER_PATH " exec /bin/true"};
  const Observation seen = observe(command);
  EXPECT_EQ(seen.count_of(Event::Notice::blind), 1);
  EXPECT_EQ(seen.err, "");
  EXPECT_THAT(observe(command, {"--budget", "1g"}).err, HasSubstr("without layers"));
  EXPECT_EQ(play("capacity").count_of(Event::Notice::blind), 0);
}

PLIMSOLL_LABEL_SUITE(OutOfOrder, "pocl intel");

TEST(OutOfOrder, CommandsThatOvertakeAreSeenToFinish) {
  const Observation seen = observe({scene_program(), "overtake", "out_of_order"}, {"--max-in-flight", "4"});
  EXPECT_EQ(seen.status, 0) << seen.err;
  EXPECT_LE(seen.peak_in_flight(), 4);
  EXPECT_EQ(seen.commands_left(), 0);
}

class Pointers : public testing::TestWithParam<std::string> {};

PLIMSOLL_LABEL_SUITE(Pointers, "intel");
PLIMSOLL_LABEL_PARAMETERS(Pointers, "svm", "pocl");

TEST_P(Pointers, AreCountedRefusedAndOverflow) {
  const Observation seen = play(GetParam());
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 4 * mib));
  EXPECT_THAT(seen.bytes_of(Event::Kind::free), ElementsAre(4 * mib, 4 * mib));
  EXPECT_THAT(seen.copies(),
              ElementsAre(Pair(Event::Direction::to_device, mib), Pair(Event::Direction::to_device, mib)));
  EXPECT_EQ(play(GetParam(), {"--budget", "6MiB"}).out, "refused\n");
  const Observation overflowed = play(GetParam(), {"--budget", "6MiB", "--overflow", "host"});
  EXPECT_EQ(overflowed.out, "granted\n");
  EXPECT_EQ(overflowed.all(Event::Kind::allocate).at(1).on_host, 1);
}

INSTANTIATE_TEST_SUITE_P(Shared, Pointers, testing::Values("svm", "usm"),
                         [](const auto& kind) { return kind.param; });

PLIMSOLL_LABEL_SUITE(TwoVendors, "two_vendors");

TEST(TwoVendors, DevicesAreNamedAsTheCommandNamesThem) {
  const auto listed =
      nlohmann::json::parse(run_program({plimsoll_path(), "devices", "--json"}).out).at("devices");
  const auto seen = play("every_platform").report.at("processes").at(0).at("devices");
  ASSERT_EQ(seen.size(), 2);
  for (const auto& device : seen) {
    const auto same =
        std::ranges::find(listed, device.at("name"), [](const auto& each) { return each.at("name"); });
    ASSERT_NE(same, listed.end());
    EXPECT_THAT(same->at("product"), testing::StartsWith(device.at("product").get<std::string>()));
  }
}

}  // namespace
}  // namespace plimsoll::test
