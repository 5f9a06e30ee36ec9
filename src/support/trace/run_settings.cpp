#include "support/trace/run_settings.hpp"

#include <cstdlib>

#include "support/base/text.hpp"
#include "support/os/machine.hpp"

namespace plimsoll::detail {
namespace {

template <class Settings, class Visit>
void visit_run_variables(Settings& settings, Visit visit) {
  visit("PLIMSOLL_RUN_TRACE", settings.trace_path);
  visit("PLIMSOLL_RUN_START", settings.start_ns);
  visit("PLIMSOLL_RUN_BUDGET", settings.budget);
  visit("PLIMSOLL_RUN_TOTAL_BUDGET", settings.total_budget);
  visit("PLIMSOLL_RUN_TOTAL_PATH", settings.total_path);
  visit("PLIMSOLL_RUN_OVERFLOW", settings.overflows);
  visit("PLIMSOLL_RUN_HOST_LIMIT", settings.host_limit);
  visit("PLIMSOLL_RUN_MAX_IN_FLIGHT", settings.max_in_flight);
  visit("PLIMSOLL_RUN_HEAP", settings.wants_heap);
  visit("PLIMSOLL_RUN_FREE_AT_ONCE", settings.frees_at_once);
  visit("PLIMSOLL_RUN_LEGACY_IPC", settings.keeps_legacy_ipc);
}

}  // namespace

RunSettings RunSettings::from_environment() {
  RunSettings settings;
  visit_run_variables(settings, []<class T>(const char* name, T& member) {
    const char* value = std::getenv(name);
    if (value == nullptr) return;
    if constexpr (std::is_integral_v<T>) {
      member = static_cast<T>(to_unsigned(value).value_or(0));
    } else {
      member = value;
    }
  });
  return settings;
}

std::vector<std::pair<std::string, std::string>> RunSettings::to_environment() const {
  std::vector<std::pair<std::string, std::string>> variables;
  visit_run_variables(*this, [&]<class T>(const char* name, const T& member) {
    if constexpr (std::is_integral_v<T>) {
      variables.emplace_back(name, std::to_string(member));
    } else {
      variables.emplace_back(name, member);
    }
  });
  return variables;
}

std::optional<Budget> RunSettings::parsed_budget() const {
  return budget.empty() ? std::nullopt : std::optional{Budget::parse(budget)};
}

std::optional<Budget> RunSettings::parsed_total_budget() const {
  return total_budget.empty() ? std::nullopt : std::optional{Budget::parse(total_budget)};
}

std::size_t RunSettings::host_limit_bytes() const {
  const Budget limit = host_limit.empty() ? Budget::percent(50) : Budget::parse(host_limit);
  return limit.bytes(os::total_memory_bytes(), os::free_memory_bytes());
}

}  // namespace plimsoll::detail
