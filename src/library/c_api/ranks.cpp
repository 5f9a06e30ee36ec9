// Each rank does its part of a step and then gathers the reports of all ranks, so that all reach the same
// result.

#include <plimsoll/ranks.h>

#include <map>

#include "library/c_api/boundary.hpp"
#include "library/device/access.hpp"
#include "library/device/shared_card.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::c_api {
namespace {

struct RankReport {
  std::uint64_t status = PLIMSOLL_SUCCESS;
  std::uint64_t card = 0;
  std::uint64_t free_bytes = 0;
  /// What the rank wants of the card, or holds of it.
  std::uint64_t bytes = 0;
  std::uint64_t is_refused = 0;
};

struct RankFailure {
  Shortage shortage{};
  std::array<char, 512 - sizeof(Shortage)> message{};
};

struct CardReport {
  std::size_t ranks = 0;
  std::size_t free_bytes = SIZE_MAX;
  std::size_t bytes = 0;
  bool has_refusal = false;

  [[nodiscard]] bool fits() const noexcept { return !has_refusal && (ranks == 1 || bytes <= free_bytes); }
};

class RankCollective {
 public:
  explicit RankCollective(const plimsoll_ranks* ranks) : ranks_{read_struct(&required(ranks, "ranks"))} {
    required(ranks_.all_gather, "all_gather");
    if (ranks_.count == 0 || ranks_.count > INT32_MAX) {
      detail::fail(ErrorCode::invalid_argument,
                   "a group cannot have {} ranks. With MPI, give an intra-communicator between MPI_Init and "
                   "MPI_Finalize",
                   ranks_.count);
    }
  }

  /// Runs `step` on this rank's report, and returns those of all ranks by card. Throws on all ranks or none.
  template <class Step>
  std::map<std::uint64_t, CardReport> run_step(Step step) {
    own_ = {};
    own_.status = guarded([&] { step(own_); });
    const std::vector<RankReport> reports = gather(own_);
    std::map<std::uint64_t, CardReport> cards;
    for (std::size_t rank = 0; rank < reports.size(); ++rank) {
      const RankReport& report = reports[rank];
      if (report.status != PLIMSOLL_SUCCESS) raise(rank, report);
      CardReport& card = cards[report.card];
      ++card.ranks;
      card.free_bytes = std::min(card.free_bytes, report.free_bytes);
      card.bytes += std::min(report.bytes, SIZE_MAX - card.bytes);
      card.has_refusal = card.has_refusal || report.is_refused != 0;
    }
    return cards;
  }

  [[nodiscard]] std::uint64_t own_card() const noexcept { return own_.card; }

 private:
  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& mine) const {
    std::vector<T> all(ranks_.count);
    if (const int code = ranks_.all_gather(&mine, sizeof(T), all.data(), ranks_.user_data)) {
      detail::fail(ErrorCode::driver_failure, "gathering from the other ranks failed with code {}", code);
    }
    return all;
  }

  [[noreturn]] void raise(std::size_t rank, const RankReport& report) const {
    RankFailure mine;
    if (own_.status != PLIMSOLL_SUCCESS) {
      mine.shortage = last_shortage();
      std::string_view{plimsoll_last_error()}.copy(mine.message.data(), mine.message.size() - 1);
    }
    const RankFailure first = gather(mine)[rank];
    const std::string message = fmt::format("rank {}: {}", rank, first.message.data());
    if (report.status == PLIMSOLL_OUT_OF_MEMORY) throw OutOfMemory{first.shortage, message};
    throw Error{static_cast<ErrorCode>(report.status), message};
  }

  plimsoll_ranks ranks_;
  RankReport own_;
};

void report_card(const detail::DeviceCore& core, RankReport& report) {
  core.refuse_after_fork();
  report.card = detail::identity_of_card(core);
  report.free_bytes = core.driver().free_bytes();
}

/// The device whose memory a request would take.
detail::DeviceCore& charged_device_of(const plimsoll_device* device,
                                      const plimsoll_allocate_options& options) {
  detail::DeviceCore& core = detail::Access::core(device_of(device));
  const detail::ChunkKind kind{static_cast<MemoryKind>(options.kind),
                               static_cast<Affinity>(options.affinity)};
  return kind.is_on_host() ? *core.system() : core;
}

void report_request(const plimsoll_device* device, std::size_t bytes, const plimsoll_allocate_options* given,
                    RankReport& report) {
  int fits = 0;
  if (const plimsoll_status status = plimsoll_would_fit(device, bytes, given, &fits))
    throw Error{static_cast<ErrorCode>(status), plimsoll_last_error()};
  const auto options = read_struct(given);
  const detail::DeviceCore& charged = charged_device_of(device, options);
  report_card(charged, report);
  report.is_refused = fits == 0 ? 1 : 0;
  if (fits != 0 && bytes != 0 && options.arena == nullptr && options.overflow == 0) {
    report.bytes = detail::round_up(bytes + detail::excess(options.alignment, detail::granule_bytes),
                                    charged.driver().info().page_bytes);
  }
}

bool fits_on_all(const plimsoll_ranks* ranks, const plimsoll_device* device, std::size_t bytes,
                 const plimsoll_allocate_options* options, const int* answer) {
  RankCollective collective{ranks};
  const auto ask = [&](RankReport& report) {
    required(answer, "fits");
    report_request(device, bytes, options, report);
  };
  const auto fits = [](const auto& entry) { return entry.second.fits(); };
  const auto cards = collective.run_step(ask);
  if (std::ranges::all_of(cards, [&](const auto& entry) { return fits(entry) || entry.second.ranks == 1; }))
    return std::ranges::all_of(cards, fits);

  // The ranks' caches may be all that is in the way.
  const CardReport& own = cards.at(collective.own_card());
  collective.run_step([&](RankReport& /*report*/) {
    if (own.ranks > 1 && !own.fits()) charged_device_of(device, read_struct(options)).trim({.wait = true});
  });
  return std::ranges::all_of(collective.run_step(ask), fits);
}

std::size_t split_among(const plimsoll_ranks* ranks, const plimsoll_device* device, const char* text) {
  RankCollective collective{ranks};
  detail::DeviceCore* core = nullptr;
  Budget budget{0};
  // No rank reads what is free before all have stopped allocating.
  collective.run_step([&](RankReport& /*report*/) {
    core = &detail::Access::core(device_of(device));
    budget = Budget::parse(&required(text, "budget"));
  });
  const auto cards = collective.run_step([&](RankReport& report) {
    report_card(*core, report);
    report.bytes = core->account().balance().held_bytes;
  });
  const CardReport& card = cards.at(collective.own_card());
  const std::size_t total_bytes = core->driver().info().total_bytes;
  const std::size_t whole_bytes =
      budget.bytes(total_bytes, std::min(card.free_bytes + card.bytes, total_bytes));

  detail::ScopeExit undo{
      [&, former = core->budget_bytes()] { detail::attempt([&] { core->set_budget(former); }); }};
  collective.run_step([&](RankReport& /*report*/) {
    core->set_budget(whole_bytes / card.ranks);
    detail::note_ranks_on_card(*core, card.ranks);
  });
  undo.dismiss();
  core->account().note_chosen();
  return core->budget_bytes();
}

}  // namespace
}  // namespace plimsoll::c_api

plimsoll_status plimsoll_ranks_would_fit(const plimsoll_ranks* ranks, const plimsoll_device* device,
                                         size_t bytes, const plimsoll_allocate_options* options, int* fits) {
  return plimsoll::c_api::guarded([&] {
    const bool answer = plimsoll::c_api::fits_on_all(ranks, device, bytes, options, fits);
    plimsoll::c_api::required(fits, "fits") = answer ? 1 : 0;
  });
}

plimsoll_status plimsoll_ranks_split_budget(const plimsoll_ranks* ranks, const plimsoll_device* device,
                                            const char* budget, size_t* share_bytes) {
  return plimsoll::c_api::guarded([&] {
    const std::size_t bytes = plimsoll::c_api::split_among(ranks, device, budget);
    if (share_bytes != nullptr) *share_bytes = bytes;
  });
}
