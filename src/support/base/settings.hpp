#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <plimsoll/size.hpp>
#include <string>
#include <vector>

/// Defaults from the environment. An empty variable counts as unset; a malformed one throws an Error
/// that names it.
namespace plimsoll::detail::settings {

std::optional<std::string> device();
std::optional<Budget> budget();
std::optional<Budget> system_budget();
/// In lower case. Without a value, all may be started.
std::optional<std::vector<std::string>> drivers();
/// In lower case.
std::optional<std::string> opencl_memory();
std::optional<std::string> trace_path();
std::optional<bool> debug();
std::optional<bool> map_pages();
std::optional<bool> spill();
std::optional<bool> strict();
/// At least 1.
std::optional<std::size_t> threads();

/// This process's rank on its machine, as MPI launchers, Slurm and torchrun give it. Zero without one.
std::size_t local_rank();
/// How many ranks the same launcher has started on this machine. One if it does not say.
std::size_t local_rank_count();
/// At least 1.
std::optional<std::size_t> ranks_per_device();
std::optional<std::chrono::milliseconds> idle_time();
/// A vendor's variable hides some GPUs, and may hide others from other ranks.
bool hides_gpus();

}  // namespace plimsoll::detail::settings
