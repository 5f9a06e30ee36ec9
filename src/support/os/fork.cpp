#include "support/os/fork.hpp"

#include <memory>

#include "support/os/process.hpp"

namespace plimsoll::detail {

std::recursive_mutex& process_mutex() {
  static std::recursive_mutex* const mutex = [] {
    os::on_fork([] { process_mutex().lock(); }, [] { process_mutex().unlock(); },
                [] {
                  // The child's thread has another id, so it cannot unlock what it inherited.
                  std::construct_at(&process_mutex());
                  ++Origin::forks;
                });
    return new std::recursive_mutex;
  }();
  return *mutex;
}

Origin::Origin() : generation_{forks.load()} {
  process_mutex();  // This installs the fork handlers.
}

}  // namespace plimsoll::detail
