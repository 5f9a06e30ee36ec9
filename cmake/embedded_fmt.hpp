#pragma once

// The build puts this before each source that compiles fmt in. g++ 13 believes that fmt's big integers
// outgrow their buffer (fmt's issue 3533). The standard headers come first, so that our own copies keep the
// warnings.
#include <algorithm>
#include <memory>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#include <fmt/format.h>
#pragma GCC diagnostic pop
