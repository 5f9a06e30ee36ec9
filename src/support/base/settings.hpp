#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <plimsoll/size.hpp>
#include <string>
#include <vector>

/// These read defaults from the environment. An empty variable counts as unset; a malformed one throws an
/// Error that names it.
namespace plimsoll::detail::settings {

std::optional<std::string> device();
std::optional<Budget> budget();
std::optional<Budget> system_budget();
/// The names are in lower case. Without a value, all drivers may be started.
std::optional<std::vector<std::string>> drivers();
/// The value is in lower case.
std::optional<std::string> opencl_memory();
std::optional<std::string> trace_path();
std::optional<bool> debug();
std::optional<bool> map_pages();
std::optional<bool> spill();
std::optional<bool> strict();
/// It is at least 1.
std::optional<std::size_t> threads();

/// Returns this process's rank on its machine, as MPI launchers, Slurm and torchrun give it. It is zero
/// without a launcher.
std::size_t local_rank();
/// Returns how many ranks the same launcher has started on this machine, or 1 if it does not say.
std::size_t local_rank_count();
/// It is at least 1.
std::optional<std::size_t> ranks_per_device();
std::optional<std::chrono::milliseconds> idle_time();
/// Says whether a vendor's variable hides some GPUs, and may hide others from other ranks.
bool hides_gpus();

}  // namespace plimsoll::detail::settings
