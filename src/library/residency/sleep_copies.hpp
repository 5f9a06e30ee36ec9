#pragma once

#include <span>

#include "library/residency/sleep.hpp"
#include "library/residency/sleep_plan.hpp"

// These functions move the contents of pages between a device and ordinary host memory, on many threads.
// Pinned memory takes several times longer to make than to fill, so each thread has only two slabs of it.

namespace plimsoll::detail {

/// Fills the `contents` of the pages that have any.
void download_pages(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging);

/// Maps new memory at the home of each page, and copies its `contents` there. After a failure too, a page has
/// a `handle` exactly if it is mapped.
void map_and_upload_pages(Driver& driver, std::span<SleepPage> pages, const TakeStaging& take_staging);

}  // namespace plimsoll::detail
