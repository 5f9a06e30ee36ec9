#pragma once

namespace plimsoll::tracer::cuda {

/// Looks for libraries that reach device memory behind the driver's API, and tells gate_lock of the first. It
/// returns false while the search is going on, and never waits for the loader.
[[nodiscard]] bool has_searched_libraries();

}  // namespace plimsoll::tracer::cuda
