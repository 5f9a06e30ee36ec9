#pragma once

#include <string_view>

namespace plimsoll::detail::report {

/// The page before and after its data. cmake/embed_page.cmake makes both from the files in page/.
extern const std::string_view page_before_data;
extern const std::string_view page_after_data;

}  // namespace plimsoll::detail::report
