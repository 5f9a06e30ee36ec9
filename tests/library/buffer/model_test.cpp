#include <deque>
#include <random>
#include <span>

#include "common/labels.hpp"
#include "library/buffer/buffer_rig.hpp"
#include "library/driver/catalog.hpp"

namespace plimsoll::test {
namespace {

/// Random steps on a few buffers, beside plain arrays that take the same steps.
class BufferWalk {
 public:
  BufferWalk(unsigned seed, std::vector<Stream> streams) : random_{seed}, streams_{std::move(streams)} {
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
      lent_[index] = models_[index] = counting(300'000 + below(400'000), seed);
      const std::size_t count = models_[index].size();
      buffers_[index] = index == 0 ? Buffer<std::uint32_t>::borrow(lent_[index].data(), count)
                        : index == 1
                            ? Buffer<std::uint32_t>::borrow_with_write_back(lent_[index].data(), count)
                            : Buffer{Values{models_[index]}};
    }
  }

  /// A failure to open leaves buffer and model alike. `opened` is called once a view is open.
  void step(const std::function<void()>& opened) {
    const std::size_t index = below(buffers_.size());
    auto& buffer = buffers_[index];
    const Stream& stream = streams_[below(streams_.size())];
    const std::size_t first = below(2) * below(buffer.size());
    const Part part{first, (buffer.size() - first) >> (below(2) * below(16))};
    const auto model = std::span{models_[index]}.subspan(part.first, part.count);
    const auto value = static_cast<std::uint32_t>(random_());
    switch (below(7)) {
      case 0: {
        const auto view = buffer.write(stream, part);
        opened();
        assign(stream, view, value);
        std::ranges::fill(model, value);
        break;
      }
      case 1: {
        const auto view = buffer.read_write(stream, part);
        opened();
        stream.fill(view, &value, sizeof(value), part.count / 2);
        std::ranges::fill(model.first(part.count / 2), value);
        break;
      }
      case 2: {
        // It is looked at only at the end, so later steps must not overtake it.
        const auto view = buffer.read(stream, part);
        opened();
        const std::size_t count = std::min<std::size_t>(part.count, 5000);
        auto& [seen, expected] = readings_.emplace_back(
            Values(count), Values(model.end() - static_cast<std::ptrdiff_t>(count), model.end()));
        stream.copy(seen.data(), {view.block(), 4 * (part.count - count)}, 4 * count);
        break;
      }
      case 3: EXPECT_TRUE(std::ranges::equal(buffer.read_host(part), model)); break;
      case 4: {
        const auto view = buffer.read_write_host(part);
        for (std::size_t at = 0; at < part.count; at += 97) {
          view[at] += value;
          model[at] += value;
        }
        break;
      }
      case 5: buffer.prefetch(stream, part); break;
      default: buffer.evict(stream.device());
    }
  }

  void finish() {
    for (const Stream& stream : streams_) stream.synchronize();
    for (const auto& [seen, expected] : readings_) EXPECT_TRUE(seen == expected);
    buffers_[1] = {};
    EXPECT_TRUE(lent_[1] == models_[1]);
    for (const std::size_t index : {0U, 2U, 3U}) EXPECT_TRUE(buffers_[index].take_vector() == models_[index]);
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::mt19937 random_;
  std::vector<Stream> streams_;
  std::array<Values, 4> models_;
  std::array<Values, 4> lent_;
  std::deque<std::pair<Values, Values>> readings_;
  std::array<Buffer<std::uint32_t>, 4> buffers_;
};

using BufferModel = BufferRig;

TEST_P(BufferModel, ThreadsDevicesAndSpillsKeepTheNewestData) {
  const Device device = open_spilling(14_MiB);
  const Device far = open_on(detail::open_driver("host:1", true), 14_MiB);
  far.set_spilling(true, {.notice = false});
  const Buffer ballast{counting(3_MiB)};
  ballast.prefetch(device.default_stream());
  const auto walk = [&](unsigned seed) {
    BufferWalk walker{seed, {device.make_stream(), device.make_stream(), far.make_stream()}};
    for (int step = 0; step < 200; ++step) walker.step([] {});
    walker.finish();
  };
  {
    const std::jthread other{walk, 1};
    walk(2);
  }
  EXPECT_GT(device.statistics().spills, 0U);
  // A simulated device cannot see the order that passes through the other device.
  if (gpu_ != nullptr) {
    EXPECT_THAT(gpu_->take_violations(), testing::Each(HasSubstr("races")));
  }
}

// These rigs have the same threads as others, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_PARAMETERS(BufferModel, "manual cuda_plain hip", "skip_tsan");
PLIMSOLL_RUN_ON(BufferModel, all_rigs);

using FaultyBufferModel = BufferRig;

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(FaultyBufferModel, "skip_tsan");

TEST_P(FaultyBufferModel, AFailingDriverLosesNoData) {
  std::size_t failures = 0;
  for (unsigned seed = 1; seed <= 3; ++seed) {
    const Device device = open_spilling(6_MiB);
    const Stream native = device.make_stream();
    BufferWalk walker{seed, {device.make_stream(), device.raw_stream(native.native())}};
    for (unsigned step = 0; step < 300; ++step) {
      if (step % 2 == 0) {
        gpu_->fail_call({Call::create, Call::map, Call::chunk, Call::make_event, Call::record, Call::wait},
                        1 + (step / 2 % 9));
      }
      try {
        walker.step([&] { gpu_->end_faults(); });
      } catch (const std::exception& error) {
        EXPECT_EQ(step % 2, 0U) << error.what();
        ++failures;
      }
      gpu_->end_faults();
    }
    walker.finish();
  }
  EXPECT_GT(failures, 20U);
}

PLIMSOLL_RUN_ON(FaultyBufferModel, simulated_rigs);

}  // namespace
}  // namespace plimsoll::test
