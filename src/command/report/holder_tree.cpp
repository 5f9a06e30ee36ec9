#include "command/report/live_items.hpp"

#include <map>
#include <tuple>

namespace plimsoll::detail::report {
namespace {

class TreeBuilder {
 public:
  explicit TreeBuilder(std::size_t most_nodes) : most_nodes_{most_nodes} {}

  void add(const Place& place, Amount amount, std::vector<Holders::Node>& nodes) {
    std::size_t parent = 0;
    for (std::size_t index = place.stack.size(); index-- > 0;) {
      const Frame& frame = place.stack[index];
      Key key{parent, frame.function, frame.file, frame.line, frame.module};
      auto child = children_.find(key);
      if (child == children_.end()) {
        if (nodes.size() >= most_nodes_) return;
        child = children_.emplace(std::move(key), nodes.size()).first;
        nodes.push_back({parent, frame});
      }
      parent = child->second;
      nodes[parent].bytes += amount.bytes;
      nodes[parent].blocks += amount.count;
    }
  }

 private:
  using Key = std::tuple<std::size_t, std::string, std::string, std::uint64_t, std::string>;
  std::size_t most_nodes_;
  std::map<Key, std::size_t> children_;
};

}  // namespace

Holders make_holder_tree(const LiveItems& blocks, const CallStacks& stacks, Moment moment,
                         std::uint64_t time_ns, std::size_t most_nodes) {
  std::vector<std::pair<Amount, const Holder*>> holders;
  Amount all;
  for (const Holder& holder : blocks.holders()) {
    const Amount amount = blocks.resident_at(holder, moment);
    if (amount.bytes != 0) holders.emplace_back(amount, &holder);
    all += amount;
  }
  Holders tree{.time_ns = time_ns};
  if (holders.empty()) return tree;
  std::ranges::stable_sort(holders, std::greater{}, [](const auto& each) { return each.first.bytes; });

  tree.nodes.push_back({0, {.function = "all"}, all.bytes, all.count});
  TreeBuilder builder{most_nodes};
  for (const auto& [amount, holder] : std::span{holders}.first(std::min(holders.size(), most_nodes))) {
    builder.add(stacks.place_of(holder->origin), amount, tree.nodes);
  }
  // A site may hold the most through stacks that are each too small for the tree.
  std::map<std::string, Amount> by_site;
  for (const auto& [amount, holder] : holders) {
    const std::string site = stacks.site_of(holder->origin);
    by_site[site.empty() ? "other places" : site] += amount;
  }
  for (const auto& [site, amount] : by_site) tree.sites.push_back({site, amount.bytes, amount.count});
  std::ranges::stable_sort(tree.sites, std::greater{}, &Holders::Site::bytes);
  tree.sites.resize(std::min(tree.sites.size(), most_nodes));
  return tree;
}

}  // namespace plimsoll::detail::report
