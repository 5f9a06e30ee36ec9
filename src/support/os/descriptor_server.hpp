#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "support/base/range.hpp"
#include "support/os/file.hpp"

namespace plimsoll::detail::os {

/// Hands file descriptors to the user's other processes on this machine, over a socket that has no file.
/// Its threads run until the process ends.
class DescriptorServer {
 public:
  /// A name is the socket's number, which anybody can list, and a secret that a client must show.
  using Name = std::array<std::uint64_t, 2>;
  /// An answer without a file is a refusal.
  struct Answer {
    Range range;
    File file;
  };
  using Handler = std::function<Answer(Address)>;

  /// `handler` must not throw.
  explicit DescriptorServer(Handler handler);

  [[nodiscard]] const Name& name() const noexcept { return name_; }

 private:
  Name name_{};
};

class DescriptorClient {
 public:
  /// Throws if the server's process has ended.
  explicit DescriptorClient(const DescriptorServer::Name& name);

  /// Throws on a refusal.
  [[nodiscard]] DescriptorServer::Answer ask(Address address) const;

 private:
  std::uint64_t secret_;
  File socket_;
};

}  // namespace plimsoll::detail::os
