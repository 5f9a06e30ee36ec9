#pragma once

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

class OwnedStream {
 public:
  explicit OwnedStream(Driver& driver) : driver_{driver}, handle_{driver.create_stream()} {}
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream() { driver_.destroy_stream(handle_); }

  [[nodiscard]] NativeStream get() const noexcept { return handle_; }

 private:
  Driver& driver_;
  NativeStream handle_;
};

}  // namespace plimsoll::detail
