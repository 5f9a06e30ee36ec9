#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

class MathHarness : public testing::Test {
 protected:
  Stream stream_ = Device::open("host").make_stream();
};

TEST_F(MathHarness, SeesAWrongOutputAChangedInputAndAWriteInAGap) {
  Job job{stream_, {math::gemv<float>(math::dense(9, 7), 1, 2)}};
  EXPECT_THAT(job.trial.fault(), HasSubstr("9 of 17 elements are wrong"));
  for (const auto& [field, place, text] : {std::tuple{Field::y, 4, "y[4] is"},
                                           {Field::y, 5, "y[5] is (0,0) but must stay"},
                                           {Field::a, 62, "a[62] is"},
                                           {Field::y, 17, "0 bytes after y"},
                                           {Field::x, -1, "4 before x"}}) {
    ASSERT_EQ(job.fault(), "");
    float& element = static_cast<float*>(job.trial.pointer(field))[place];
    element = std::isnan(element) ? 0 : element + 0.001F;
    EXPECT_THAT(job.trial.fault(), HasSubstr(text));
  }
}

TEST_F(MathHarness, SeesAWriteJustOutsideAWorkspace) {
  const GuardedWorkspace memory{stream_, {"any", 13, 6}};
  ASSERT_EQ(memory.fault(), "");
  static_cast<char*>(memory.workspace().scratch->pointer)[13] = 0;
  static_cast<char*>(memory.workspace().state->pointer)[-1] = 0;
  EXPECT_THAT(memory.fault(), testing::AllOf(HasSubstr("after the scratch"), HasSubstr("before the state")));
}

}  // namespace
}  // namespace plimsoll::test
