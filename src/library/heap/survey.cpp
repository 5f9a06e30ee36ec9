#include "library/heap/survey.hpp"

#include <algorithm>
#include <map>

#include "library/heap/stitch.hpp"
#include "library/heap/view_cache.hpp"
#include "support/base/invariant.hpp"

namespace plimsoll::detail {
namespace {

/// Sorts ranges and joins those that touch, as one lane would.
std::vector<Range> joined(std::vector<Range> ranges, const Backing& backing) {
  std::ranges::sort(ranges, {}, &Range::address);
  std::vector<Range> runs;
  for (const Range range : ranges) {
    if (!runs.empty() && runs.back().end() == range.address && !backing.seams_of(range).below) {
      runs.back().bytes += range.bytes;
    } else {
      runs.push_back(range);
    }
  }
  return runs;
}

bool is_held_by_graph(const Mark& mark) { return mark.timeline->is_graph_pool() && !mark.is_finished(); }

}  // namespace

Outlook::Outlook(const Store& store, Means means) : store_{store}, means_{means} {
  for (const Parcel& parcel : store.parcels) {
    const auto can_wait = [&](const Mark& mark) { return mark.timeline->can_be_awaited(mark.epoch); };
    if (!std::ranges::all_of(parcel.marks, can_wait)) continue;
    free_[parcel.size_class].push_back(parcel.range);
    unfinished_.push_back({parcel.range, parcel.size_class, parcel.marks});
  }
  for (const SizeClass size_class : size_classes) {
    for (const Lane* lane : store.lanes.all()) {
      for (const Node* node : store.notable_nodes(*lane, size_class)) {
        if (lane->timeline && !lane->timeline->can_be_awaited(node->stamp)) continue;
        free_[size_class].push_back(node->range);
        if (lane->is_finished(*node)) continue;
        unfinished_.emplace_back(Unfinished{node->range, size_class, {}})
            .marks.add(lane->timeline, node->stamp);
      }
    }
    free_[size_class] = joined(std::move(free_[size_class]), *store.backing);
    if (store.backing->is_frozen()) continue;
    for (const Range run : free_[size_class]) {
      releasable_bytes_[size_class] += store.backing->pages().whole_pages_in(run).bytes;
    }
  }
}

bool Outlook::has_room(const Request& request) const {
  const auto fits = [&](Range run) {
    return place_in(run, request.bytes, request.alignment).bytes != 0 && store_.may_cut(run, request);
  };
  const auto has_finished_or_fenced_room = [&](const Lane* lane) {
    const auto is_usable = [&](const Node& node) {
      // What must be waited for on the host counts only where `pending` has it.
      return store_.may_cut(node.range, request) &&
             (lane->is_finished(node) ||
              (means_.can_wait_on_device && lane->timeline->is_fenced(node.stamp)));
    };
    return lane->ranges[request.size_class].search(request.bytes, request.alignment, is_usable) != nullptr;
  };
  return std::ranges::any_of(free_[request.size_class], fits) ||
         std::ranges::any_of(store_.lanes.all(), has_finished_or_fenced_room);
}

std::size_t Outlook::held_bytes_for(const Request& request) const {
  if (has_room(request)) return 0;
  Backing& backing = *store_.backing;
  if (request.size_class == SizeClass::small || backing.views() == nullptr) {
    return least_held_bytes() + backing.plan_growth(request, nullptr).needed_bytes;
  }
  const std::size_t page_bytes = store_.driver.info().page_bytes;
  const std::size_t missing_bytes =
      plan_stitch(free_.large, backing.pages(), request, page_bytes).missing_bytes;
  if (missing_bytes == 0) return 0;
  return store_.account.balance().held_bytes - releasable_bytes_.small + round_up(missing_bytes, page_bytes);
}

Marks Outlook::pending(const Request* request) const {
  const bool can_stitch =
      request != nullptr && request->size_class == SizeClass::large && store_.backing->views() != nullptr;
  Marks marks;
  for (const auto& [range, size_class, its_marks] : unfinished_) {
    const Range run =
        *std::prev(std::ranges::upper_bound(free_[size_class], range.address, {}, &Range::address));
    const Range whole = store_.backing->pages().whole_pages_in(run);
    const bool holds_page = whole.bytes != 0 && whole.address < range.end() && range.address < whole.end();
    const bool is_wanted = request != nullptr && size_class == request->size_class &&
                           (place_in(run, request->bytes, request->alignment).bytes != 0 ||
                            (can_stitch && run.bytes >= store_.driver.info().page_bytes / 2));
    if (holds_page || is_wanted) marks.add(its_marks);
  }
  return marks;
}

std::size_t Outlook::least_held_bytes() const {
  return store_.account.balance().held_bytes - releasable_bytes();
}

void add_statistics(const Store& store, Statistics& statistics) {
  Backing& backing = *store.backing;
  statistics.peak_live_bytes += store.lanes.peak_live_bytes();
  statistics.metadata_bytes += store.lanes.metadata_bytes() + (store.parcels.capacity() * sizeof(Parcel)) +
                               (backing.pages().size() * 2 * sizeof(Page));
  statistics.mapping_calls += backing.driver_calls();
  if (const ViewCache* views = backing.views()) {
    statistics.pages_moved += views->pages_moved();
    statistics.metadata_bytes += views->metadata_bytes();
  }

  std::vector<Range> finished;
  for (const Lane* lane : store.lanes.all()) {
    statistics.live_bytes += lane->live_bytes;
    statistics.live_blocks += lane->blocks.size();
    statistics.stranded_bytes += lane->taken_bytes - lane->live_bytes;
    for (const SizeClass size_class : size_classes) {
      for (const Node* node : lane->ranges[size_class].free_nodes()) {
        if (lane->is_finished(*node)) {
          finished.push_back(node->range);
        } else {
          (lane->serves_graph() ? statistics.graph_bytes : statistics.waiting_bytes) += node->range.bytes;
        }
      }
    }
  }
  for (const Parcel& parcel : store.parcels) {
    const bool is_graph = std::ranges::any_of(parcel.marks, is_held_by_graph);
    (is_graph ? statistics.graph_bytes : statistics.waiting_bytes) += parcel.range.bytes;
  }
  for (const Range run : joined(std::move(finished), backing)) {
    // An arena gives no page back, so all that is free in it counts as cache.
    const std::size_t cached_bytes =
        backing.is_frozen() ? run.bytes : backing.pages().whole_pages_in(run).bytes;
    statistics.cached_bytes += cached_bytes;
    statistics.stranded_bytes += run.bytes - cached_bytes;
  }
}

void add_by_label(const Store& store, std::map<LabelId, Holder>& by_label) {
  for (const Lane* lane : store.lanes.all()) {
    for (const Node* block : lane->blocks.all()) {
      Holder& holder = by_label[block->label];
      holder.live_bytes += Lane::live_bytes_of(*block);
      ++holder.live_blocks;
    }
  }
}

void validate_store(const Store& store) {
  const PageTable& pages = store.backing->pages();
  std::vector<Range> ranges;
  const auto add = [&](Range range, SizeClass size_class) {
    const auto page = pages.find(range.address);
    require(page != pages.end() && page->second.size_class == size_class,
            "a range lies in pages of its class");
    ranges.push_back(range);
  };
  for (const Parcel& parcel : store.parcels) add(parcel.range, parcel.size_class);

  std::size_t credit_bytes = 0;
  for (const Lane* lane : store.lanes.all()) {
    std::size_t taken_bytes = 0;
    for (const SizeClass size_class : size_classes) {
      for (const Node* node : lane->ranges[size_class].validate()) {
        add(node->range, size_class);
        if (!node->is_free()) taken_bytes += node->range.bytes;
        require(node->stamp <= lane->newest_stamp, "a lane knows its newest stamp");
      }
    }
    std::size_t live_bytes = 0;
    for (const Node* block : lane->blocks.all()) live_bytes += Lane::live_bytes_of(*block);
    require(taken_bytes == lane->taken_bytes, "every taken range belongs to a block");
    require(live_bytes == lane->live_bytes, "a lane knows its live bytes");
    require(live_bytes <= lane->credit_bytes, "a lane stays within its credit");
    credit_bytes += lane->credit_bytes;
  }
  require(credit_bytes == store.lanes.peak_live_bytes(), "the credits add up to the peak");

  if (const ViewCache* views = store.backing->views()) views->validate();

  std::vector<Range> backed;
  for (const auto& [address, page] : pages) backed.push_back({address, page.bytes});
  require(joined(ranges, *store.backing) == joined(backed, *store.backing), "the ranges tile the pages");
}

}  // namespace plimsoll::detail
