#pragma once

namespace plimsoll::tracer {

/// Python is about to load an extension module. If the run has a heap and the program has begun to import a
/// framework, this runs python_startup.py, once in each process.
///
/// Every framework loads an extension early in its import. So the run needs no variable or file of Python's,
/// and reaches an interpreter that was started with -I or -S, or is embedded.
void notice_python_extension() noexcept;

}  // namespace plimsoll::tracer
