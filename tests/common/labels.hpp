#pragma once

#include <string>

// Labels choose which cases of a program run. PLIMSOLL_TEST_LABELS="cuda -stand_in" runs those that have the
// label cuda and lack the label stand_in. A case has these labels:
//
// - its parameter, and that parameter's first word: cuda_plain and cuda;
// - stand_in, if its name or its parameter has that word;
// - those that the macros below give it.
//
// A build with ThreadSanitizer leaves out the label skip_tsan, and a build with any sanitizer
// skip_sanitizers.

namespace plimsoll::test {

/// The program fails if a rule applies to no case. Lists of labels are separated by spaces.
struct LabelRule {
  std::string suite;
  /// If it is empty, the rule is for all of the suite's cases.
  std::string name{};
  /// If there are any, the rule is only for the cases that have one of them through their parameter.
  std::string parameters{};
  std::string labels;
};

bool add_label_rule(LabelRule rule);

}  // namespace plimsoll::test

#define PLIMSOLL_LABEL_SUITE(suite, labels) \
  const bool suite##_is_labelled = ::plimsoll::test::add_label_rule({#suite, "", "", labels})

#define PLIMSOLL_LABEL_CASE(suite, name, labels) \
  const bool suite##_##name##_is_labelled = ::plimsoll::test::add_label_rule({#suite, #name, "", labels})

#define PLIMSOLL_LABEL_PARAMETERS(suite, parameters, labels) \
  const bool suite##_has_labelled_parameters =               \
      ::plimsoll::test::add_label_rule({#suite, "", parameters, labels})
