#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "support/os/file.hpp"

namespace plimsoll::detail::os {

/// A forked process that dies with this one, and a connection to it.
struct ChildProcess {
  /// The child runs `work`, whose argument stands for the parent, and then ends. Throws Error.
  static ChildProcess start(const std::function<void(const ChildProcess& parent)>& work);

  void send_text(std::string_view text) const noexcept;
  void send_number(int number) const noexcept;
  /// Returns zero once the other end is closed.
  [[nodiscard]] int receive_number() const noexcept;

  int id = 0;
  File connection;
};

/// Runs work that may crash or hang in a child, and returns the text that it has sent by its end or by the
/// limit. A crash is silent. Throws Error if no child can start.
std::string output_of_child(const std::function<void(const ChildProcess& parent)>& work,
                            std::chrono::milliseconds limit);

}  // namespace plimsoll::detail::os
