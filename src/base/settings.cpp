#include "base/settings.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"

namespace plimsoll::detail::settings {
namespace {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || trimmed(value).empty()) return std::nullopt;
  return value;
}

std::optional<bool> flag(const char* name) {
  const auto value = variable(name);
  if (!value) return std::nullopt;
  const std::string word = lowered(trimmed(*value));
  if (word == "1" || word == "on" || word == "yes" || word == "true") return true;
  if (word == "0" || word == "off" || word == "no" || word == "false") return false;
  fail(ErrorCode::invalid_argument, "{}: {} is neither 1 nor 0", name, in_quotes(*value));
}

std::optional<Budget> budget_in(const char* name) {
  const auto value = variable(name);
  if (!value) return std::nullopt;
  try {
    return Budget::parse(*value);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.what());
  }
}

}  // namespace

std::optional<std::string> device() { return variable("PLIMSOLL_DEVICE"); }
std::optional<std::string> trace_path() { return variable("PLIMSOLL_TRACE"); }
std::optional<bool> spill() { return flag("PLIMSOLL_SPILL"); }
std::optional<bool> strict() { return flag("PLIMSOLL_STRICT"); }
std::optional<bool> debug() { return flag("PLIMSOLL_DEBUG"); }
std::optional<bool> map_pages() { return flag("PLIMSOLL_MAP_PAGES"); }

std::optional<Budget> budget() { return budget_in("PLIMSOLL_BUDGET"); }
std::optional<Budget> system_budget() { return budget_in("PLIMSOLL_SYSTEM_BUDGET"); }

std::optional<std::vector<std::string>> drivers() {
  const auto value = variable("PLIMSOLL_DRIVERS");
  if (!value) return std::nullopt;
  std::vector<std::string> names;
  const std::string text = lowered(*value);
  constexpr std::string_view separators = ",;: \t\r\n";
  for (auto start = text.find_first_not_of(separators); start != std::string::npos;) {
    const auto end = text.find_first_of(separators, start);
    names.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return names;
}

std::optional<std::string> opencl_memory() {
  const auto value = variable("PLIMSOLL_OPENCL_MEMORY");
  return value ? std::optional{lowered(trimmed(*value))} : std::nullopt;
}

std::optional<std::size_t> threads() {
  const auto value = variable("PLIMSOLL_THREADS");
  if (!value) return std::nullopt;
  const auto count = to_unsigned(trimmed(*value));
  if (!count || *count == 0) {
    fail(ErrorCode::invalid_argument, "PLIMSOLL_THREADS: {} is not a number from 1", in_quotes(*value));
  }
  return count;
}

std::size_t local_rank() {
  // Slurm comes last: the other launchers often run inside one of its tasks.
  for (const char* name : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
                           "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) {
    if (const auto rank = to_unsigned(variable(name).value_or(""))) return *rank;
  }
  return 0;
}

}  // namespace plimsoll::detail::settings
