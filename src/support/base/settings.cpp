#include "support/base/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "support/base/error.hpp"
#include "support/base/rank.hpp"
#include "support/base/text.hpp"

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

std::optional<std::size_t> number_in(const char* name, std::size_t least) {
  const auto value = variable(name);
  if (!value) return std::nullopt;
  const auto number = to_unsigned(trimmed(*value));
  if (!number || *number < least) {
    fail(ErrorCode::invalid_argument, "{}: {} is not a number from {}", name, in_quotes(*value), least);
  }
  return number;
}

/// Reads a count, or Slurm's list of them by node, in which "4(x2),3" stands for 4, 4 and 3.
std::size_t count_on_node(std::string_view list, std::size_t node) {
  if (const auto count = to_unsigned(list)) return *count;
  while (true) {
    const std::string_view item = list.substr(0, list.find(','));
    const std::size_t open = item.find("(x");
    const std::size_t nodes = open != std::string_view::npos && item.ends_with(')')
                                  ? to_unsigned(item.substr(open + 2, item.size() - open - 3)).value_or(1)
                                  : 1;
    if (node < nodes) return to_unsigned(item.substr(0, open)).value_or(1);
    if (item.size() == list.size()) return 1;
    node -= nodes;
    list.remove_prefix(item.size() + 1);
  }
}

Rank place_on_machine() {
  // Slurm comes last: the other launchers often run inside one of its tasks. Only srun sets the count of a
  // step, so a batch script's own program is alone.
  constexpr std::array<std::array<const char*, 2>, 6> launchers{
      {{"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
       {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
       {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
       {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
       {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
       {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"}}};
  for (const auto& [index_name, count_name] : launchers) {
    const auto index = to_unsigned(variable(index_name).value_or(""));
    if (!index) continue;
    const std::size_t node = to_unsigned(variable("SLURM_NODEID").value_or("")).value_or(0);
    const std::size_t count = count_on_node(variable(count_name).value_or(""), node);
    return {*index, count > *index ? count : 1};
  }
  return {0, 1};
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

std::optional<std::size_t> threads() { return number_in("PLIMSOLL_THREADS", 1); }
std::optional<std::size_t> ranks_per_device() { return number_in("PLIMSOLL_RANKS_PER_DEVICE", 1); }

std::optional<std::chrono::milliseconds> idle_time() {
  constexpr std::size_t day_ms = 86'400'000;
  const auto count = number_in("PLIMSOLL_IDLE_MS", 0);
  return count ? std::optional{std::chrono::milliseconds{std::min(*count, day_ms)}} : std::nullopt;
}

bool hides_gpus() {
  return std::ranges::any_of(std::array{"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"},
                             [](const char* name) { return variable(name).has_value(); });
}

std::size_t local_rank() { return place_on_machine().index; }
std::size_t local_rank_count() { return place_on_machine().count; }

}  // namespace plimsoll::detail::settings
