#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <map>
#include <plimsoll/plimsoll.hpp>
#include <set>

namespace plimsoll::test {

using Variables = std::map<std::string, std::string>;

/// Runs `body` in so many new processes at once, and expects that none fails. The test's own process opens no
/// device, so each starts afresh.
inline void run_ranks(int count, const Variables& variables, const std::function<void(int rank)>& body) {
  std::fflush(nullptr);
  std::set<pid_t> children;
  for (int rank = 0; rank < count; ++rank) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    children.insert(child);
    if (child != 0) continue;
    alarm(100);
    if (count > 1) {
      setenv("LOCAL_RANK", std::to_string(rank).c_str(), 1);
      setenv("LOCAL_WORLD_SIZE", std::to_string(count).c_str(), 1);
    }
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    EXPECT_NO_THROW(body(rank));
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  while (!children.empty()) {
    int status = 0;
    children.erase(wait(&status));
    EXPECT_EQ(status, 0);
    if (status == 0) continue;
    for (const pid_t waiting : children) kill(waiting, SIGKILL);
  }
}

}  // namespace plimsoll::test
