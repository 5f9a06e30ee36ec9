#pragma once

#include <array>
#include <cstdlib>
#include <optional>

#include "support/base/text.hpp"

namespace plimsoll::detail {

struct Rank {
  std::uint64_t index = 0;
  /// It is zero if the launcher does not say.
  std::uint64_t count = 0;
};

/// Returns this process's place among all that torchrun, an MPI launcher or srun has started.
inline std::optional<Rank> launched_rank() noexcept {
  const auto number_in = [](const char* name) {
    const char* value = name != nullptr ? std::getenv(name) : nullptr;
    return to_unsigned(value != nullptr ? value : "");
  };
  // Slurm comes last: the others often run inside one of its tasks. A batch script has a rank too, but no
  // step.
  constexpr std::array<std::array<const char*, 2>, 6> launchers{
      {{"RANK", "WORLD_SIZE"},
       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"PALS_RANKID", nullptr},
       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};
  for (const auto& [index_name, count_name] : launchers) {
    const auto index = number_in(index_name);
    const auto count = number_in(count_name);
    if (index && (count || count_name == nullptr)) return Rank{*index, count.value_or(0)};
  }
  return std::nullopt;
}

}  // namespace plimsoll::detail
