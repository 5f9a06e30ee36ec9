// The main function of every GoogleTest program. It chooses cases by the labels that labels.hpp describes.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <set>
#include <sstream>
#include <vector>

#include "common/labels.hpp"

namespace plimsoll::test {
namespace {

using Labels = std::set<std::string>;

Labels split(const std::string& text) {
  std::istringstream words{text};
  return {std::istream_iterator<std::string>{words}, {}};
}

std::vector<LabelRule>& rules() {
  static std::vector<LabelRule> all;
  return all;
}

/// GoogleTest names a case Suite.Name, or Prefix/Suite.Name/parameter.
Labels labels_of(const testing::TestInfo& test, std::set<const LabelRule*>& applied) {
  const std::string prefixed_suite = test.test_suite_name();
  const std::string suite = prefixed_suite.substr(prefixed_suite.find('/') + 1);
  const std::string whole_name = test.name();
  const std::string name = whole_name.substr(0, whole_name.find('/'));

  Labels of_parameter;
  if (name != whole_name) {
    const std::string parameter = whole_name.substr(name.size() + 1);
    of_parameter = {parameter, parameter.substr(0, parameter.find('_'))};
  }
  Labels labels = of_parameter;
  if (whole_name.find("stand_in") != std::string::npos) labels.insert("stand_in");
  for (const LabelRule& rule : rules()) {
    if (rule.suite != suite || (!rule.name.empty() && rule.name != name)) continue;
    const auto is_its_own = [&](const std::string& parameter) { return of_parameter.contains(parameter); };
    if (!rule.parameters.empty() && std::ranges::none_of(split(rule.parameters), is_its_own)) continue;
    labels.merge(split(rule.labels));
    applied.insert(&rule);
  }
  return labels;
}

Labels wanted_labels() {
  const char* const given = std::getenv("PLIMSOLL_TEST_LABELS");
  Labels wanted = split(given != nullptr ? given : "");
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  wanted.insert("-skip_sanitizers");
#endif
#ifdef __SANITIZE_THREAD__
  wanted.insert("-skip_tsan");
#endif
  return wanted;
}

/// Narrows GoogleTest's filter to the wanted cases. The result is false if a rule applies to no case.
bool choose_cases() {
  const Labels wanted = wanted_labels();
  std::string filter = GTEST_FLAG_GET(filter);
  if (filter.find('-') == std::string::npos) filter += '-';
  std::set<const LabelRule*> applied;
  const testing::UnitTest& program = *testing::UnitTest::GetInstance();
  for (int suite_index = 0; suite_index < program.total_test_suite_count(); ++suite_index) {
    const testing::TestSuite& suite = *program.GetTestSuite(suite_index);
    for (int index = 0; index < suite.total_test_count(); ++index) {
      const testing::TestInfo& test = *suite.GetTestInfo(index);
      const Labels labels = labels_of(test, applied);
      const auto holds = [&](const std::string& label) {
        return label.starts_with('-') ? !labels.contains(label.substr(1)) : labels.contains(label);
      };
      if (!std::ranges::all_of(wanted, holds))
        filter.append(":").append(suite.name()).append(".").append(test.name());
    }
  }
  GTEST_FLAG_SET(filter, filter);

  for (const LabelRule& rule : rules()) {
    if (!applied.contains(&rule))
      std::cerr << "No case fits the labels of " << rule.suite << ' ' << rule.name << '\n';
  }
  return applied.size() == rules().size();
}

}  // namespace

bool add_label_rule(LabelRule rule) {
  rules().push_back(std::move(rule));
  return true;
}

}  // namespace plimsoll::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  return plimsoll::test::choose_cases() ? RUN_ALL_TESTS() : EXIT_FAILURE;
}
