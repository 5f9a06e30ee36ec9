#include "math/host/host_backend.hpp"

#include "base/error.hpp"

namespace plimsoll::detail {

std::unique_ptr<Backend> make_host_backend(Quarters& quarters) {
  fail(ErrorCode::unsupported, "math is not supported on this device, {}", quarters.driver().info().name);
}

}  // namespace plimsoll::detail
