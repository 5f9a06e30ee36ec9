#pragma once

#include <plimsoll/math.h>

#include <plimsoll/math/operation.hpp>

// The structs of math.h as those of C++. Only options and a workspace may be null.

namespace plimsoll::c_api {

math::Description description_from(const plimsoll_description* given);
math::Options options_from(const plimsoll_operation_options* given);
math::Arguments arguments_from(const plimsoll_arguments* given);
math::Workspace workspace_from(const plimsoll_workspace* given);

}  // namespace plimsoll::c_api
