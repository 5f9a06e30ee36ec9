#include "library/driver/host_task_queue.hpp"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <plimsoll/array.hpp>

#include "common/rig.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

using namespace std::chrono_literals;

/// Stream 1 starts with a task that blocks until `release_` is set.
class StreamTasks : public testing::Test {
 protected:
  StreamTasks() {
    detail::run_for_stream(this, 1, [released = release_->get_future().share()] { released.wait(); });
  }

  bool release_and_finish() {
    release_.reset();
    return detail::finish_stream_tasks(60s);
  }

  std::unique_ptr<std::promise<void>> release_ = std::make_unique<std::promise<void>>();
};

TEST_F(StreamTasks, RunInOrderAndHoldUpOnlyTheirOwnStream) {
  std::vector<int> order;
  for (int index = 0; index < 3; ++index)
    detail::run_for_stream(this, 1, [&, index] { order.push_back(index); });
  std::promise<void> other;
  detail::run_for_stream(this, 2, [&] { other.set_value(); });
  EXPECT_EQ(other.get_future().wait_for(60s), std::future_status::ready);
  EXPECT_FALSE(detail::finish_stream_tasks(10ms));
  EXPECT_TRUE(order.empty());
  ASSERT_TRUE(release_and_finish());
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2));
}

TEST_F(StreamTasks, TheWaitCoversWhatADyingTaskPushes) {
  bool has_run = false;
  std::shared_ptr<void> owner{
      nullptr, [&](void* /*nothing*/) { detail::run_for_stream(this, 1, [&] { has_run = true; }); }};
  detail::run_for_stream(this, 1, [owner = std::move(owner)] {});
  ASSERT_TRUE(release_and_finish());
  EXPECT_TRUE(has_run);
}

TEST_F(StreamTasks, ATaskThatGetsNoThreadIsNotWaitedFor) {
  {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60U);
    pthread_setattr_default_np(&impossible);
    const detail::ScopeExit restore{[&] {
      pthread_setattr_default_np(&usual);
      pthread_attr_destroy(&usual);
      pthread_attr_destroy(&impossible);
    }};
    EXPECT_THROW(detail::run_for_stream(this, 2, [] {}), std::system_error);
  }
  EXPECT_TRUE(release_and_finish());
}

TEST_F(StreamTasks, AForkedChildDoesNotWaitForItsParents) {
  const pid_t child = fork();
  if (child == 0) _exit(detail::finish_stream_tasks(0ms) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(release_and_finish());
}

TEST(TaskQueue, LendsItsTurnOnlyWhileIdleAndHoldsLaterTasksBack) {
  const auto queue = std::make_shared<detail::HostTaskQueue>();
  std::vector<int> order;
  const bool has_run = queue->run_if_idle([&] {
    EXPECT_FALSE(queue->has_reached(queue->end()));
    EXPECT_FALSE(queue->run_if_idle([&] { order.push_back(0); }));
    queue->push([&] { order.push_back(2); });
    queue->close();
    std::this_thread::sleep_for(20ms);
    order.push_back(1);
  });
  EXPECT_TRUE(has_run);
  queue->wait_for(queue->end());
  EXPECT_THAT(order, testing::ElementsAre(1, 2));
}

TEST(HostStream, DoesSmallWorkAtOnceOnlyWhileItIsIdle) {
  const Stream stream = Device::open("host").make_stream();
  Array<int> block{stream.device(), 1, stream};
  int given = 1;
  int taken = 0;
  const auto pass_on = [&] {
    stream.copy(block.data(), &given, sizeof given);
    stream.copy(&taken, block.data(), sizeof taken);
  };
  stream.synchronize();
  pass_on();
  EXPECT_EQ(taken, 1);

  std::promise<void> gate;
  stream.enqueue([&, opened = gate.get_future().share()] {
    opened.wait();
    given = 2;
  });
  pass_on();
  EXPECT_EQ(taken, 1);
  gate.set_value();
  stream.synchronize();
  EXPECT_EQ(taken, 2);
}

}  // namespace
}  // namespace plimsoll::test
