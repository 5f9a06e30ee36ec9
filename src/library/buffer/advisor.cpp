#include "library/buffer/advisor.hpp"

#include "support/base/error.hpp"

namespace plimsoll {
namespace {

// A habit is reported after this many moves in a row, so that setting up does not count.
constexpr std::size_t ping_pong_reversals = 8;
constexpr std::size_t small_run_moves = 64;
/// Below this a copy's time is mostly its fixed cost.
constexpr std::size_t small_move_bytes = std::size_t{32} << 10U;

/// It is never destroyed. The process's mutex guards it.
AdviceHandler& advice_handler() {
  static auto* const handler = new AdviceHandler;
  return *handler;
}

}  // namespace

AdviceHandler set_advice_handler(AdviceHandler handler) {
  const std::lock_guard lock{detail::process_mutex()};
  return std::exchange(advice_handler(), std::move(handler));
}

namespace detail {

std::optional<Advice::Kind> Advisor::note_move(const Replica& to, const Replica& from,
                                               const ByteIntervals& moved) {
  const ByteInterval hull = boost::icl::hull(moved);
  const bool is_reversal = &to == last_from_ && &from == last_to_ && boost::icl::intersects(hull, last_hull_);
  reversals_ = is_reversal ? reversals_ + 1 : 0;
  const std::size_t count = moved.iterative_size();
  const bool is_small = boost::icl::length(moved) < count * small_move_bytes;
  small_run_ = !is_small ? 0 : (&to == last_to_ ? small_run_ : 0) + count;
  last_to_ = &to;
  last_from_ = &from;
  last_hull_ = hull;
  if (reversals_ >= ping_pong_reversals && !std::exchange(has_told_ping_pong_, true))
    return Advice::Kind::ping_pong;
  if (small_run_ >= small_run_moves && !std::exchange(has_told_small_copies_, true))
    return Advice::Kind::small_copies;
  return std::nullopt;
}

Advice Advisor::describe(Advice::Kind kind, std::string_view label, const Site& site) {
  Advice advice{kind, std::string{label}, describe_site(site)};
  const std::string name = label.empty() ? "a buffer" : fmt::format("the buffer {}", in_quotes(label));
  advice.message = kind == Advice::Kind::ping_pong
                       ? fmt::format(
                             "ping-pong: {} has moved back and forth {} times in a row, last at {}. Keep the "
                             "work in one place, or "
                             "open views that only read or only write",
                             name, ping_pong_reversals, advice.site)
                       : fmt::format(
                             "small copies: {} has moved {} pieces below {} in a row, last at {}. Open or "
                             "prefetch one larger part",
                             name, small_run_moves, format_size(small_move_bytes), advice.site);
  return advice;
}

void give_advice(const Advice& advice) noexcept {
  attempt([&] {
    std::unique_lock lock{process_mutex()};
    const AdviceHandler handler = advice_handler();
    lock.unlock();
    handler ? handler(advice) : warn(advice.message);
  });
}

}  // namespace detail
}  // namespace plimsoll
