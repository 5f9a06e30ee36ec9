#pragma once

#include <gmock/gmock.h>

#include <cstdlib>

#include "tracer/traced_run.hpp"

/// Tests in the suite Cuda run on the stand-in and on a GPU, and the others on one of them.
namespace plimsoll::test {

using detail::Event;
using detail::number_of;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;

constexpr const char* cuda_program = PROGRAMS "/run_cuda_program";
constexpr const char* linked_program = PROGRAMS "/run_cuda_linked";
constexpr std::uint64_t mebibyte = 1U << 20U;

/// Expects that it succeeds.
TracedRun run_well(const Words& command, const Words& options = {}, const Words& before = {});
inline TracedRun run_scenario(const std::string& name, const Words& options = {}) {
  return run_well({cuda_program, "proc_address_v2", name}, options);
}

using Counts = std::vector<std::pair<std::uint64_t, std::uint64_t>>;
/// For each stream that has any, its commands and how many of them were waited for.
Counts commands_and_waited(const Recording& run);
/// Direction and bytes.
std::vector<std::pair<Event::Direction, std::uint64_t>> copies_in(const Recording& run);
std::map<std::string, std::size_t> commands_by_name(const Recording& run);
std::size_t count_of(const Recording& run, Event::Kind kind, std::uint64_t memory);
/// Holds a run to what every program does in its scenario "totals".
void expect_totals(const TracedRun& run, const std::string& device);

}  // namespace plimsoll::test
