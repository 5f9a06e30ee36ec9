#pragma once

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// A driver has this interface if it can copy between devices without the host. Driver's rules apply.
class Peers {
 public:
  Peers() = default;
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  virtual ~Peers() = default;

  /// Tries to let copy_with_peer reach the memory of another device, now and from now on.
  [[nodiscard]] virtual bool connect(Driver& peer) = 0;
  /// One of `to` and `from` is this driver, and the other has been connected.
  virtual void copy_with_peer(NativeStream stream, const Copy& rows, Driver& to, Driver& from) = 0;
};

[[nodiscard]] inline bool try_to_connect(const Driver& driver, Driver& peer) {
  return driver.peers() != nullptr && driver.peers()->connect(peer);
}

}  // namespace plimsoll::detail
