#pragma once

#include <cstdint>

/// How a budget is kept on a device. A `device` event has a set of these bits in `memory`. They are stored in
/// files, so never change or reuse one. Without any but the first, each block is charged at its size.
namespace plimsoll::detail::device_traits {

/// Traces from before these bits lack it.
constexpr std::uint64_t recorded = 1;
/// Plimsoll's heap takes pages there, and not chunks.
constexpr std::uint64_t heap_maps_pages = 2;
/// With --heap, the heap serves the program's plain allocations.
constexpr std::uint64_t heap_can_serve = 4;
/// A stream-ordered pool is charged for all that it holds.
constexpr std::uint64_t pools_are_charged = 8;
/// Only managed blocks can become part of the process's resident memory.
constexpr std::uint64_t apart_from_host = 16;
/// The heap's pages cannot be mapped a second time, so it cannot move free ones.
constexpr std::uint64_t pages_have_one_address = 32;
/// To free a plain allocation waits for the device, so the heap puts that off.
constexpr std::uint64_t frees_wait = 64;

constexpr std::uint64_t of_cuda =
    recorded | heap_maps_pages | heap_can_serve | pools_are_charged | apart_from_host;
constexpr std::uint64_t of_hip = recorded | apart_from_host;

}  // namespace plimsoll::detail::device_traits
