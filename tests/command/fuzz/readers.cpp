#include "command/fuzz/analysis_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t count) {
  plimsoll::test::fuzz_readers({bytes, count});
  return 0;
}
