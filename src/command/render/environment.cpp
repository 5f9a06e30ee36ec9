#include "command/render/environment.hpp"

#include <algorithm>
#include <map>
#include <plimsoll/size.hpp>
#include <set>

namespace plimsoll::detail::report {

std::string describe_device(const Device& device) {
  return device.name + (device.product.empty() ? "" : ", " + device.product) +
         (device.total_bytes == 0 ? "" : ", " + format_size(device.total_bytes));
}

std::vector<Fact> environment_of(const Report& report) {
  std::vector<Fact> facts;
  std::set<std::pair<std::string, std::string>> known;
  std::map<std::string, std::size_t> first_places;
  const auto add = [&](const Fact& fact) {
    // Several ranks are told apart by the names of their processes.
    if (report.processes.size() > 1 && (fact.name == "rank" || fact.name == "local rank")) return;
    if (!known.emplace(fact.name, fact.value).second) return;
    first_places.try_emplace(fact.name, facts.size());
    facts.push_back(fact);
  };
  for (const Process& process : report.processes) {
    for (const Device& device : process.devices) {
      if (!device.product.empty() || device.total_bytes != 0) add({"device", describe_device(device)});
      // That has the product already.
      known.emplace(device.name, device.product);
    }
    for (const Fact& fact : process.facts) add(fact);
  }
  for (const Trace& trace : report.traces) {
    for (const Fact& fact : trace.facts) add(fact);
  }
  std::ranges::stable_sort(facts, {}, [&](const Fact& fact) { return first_places.at(fact.name); });
  return facts;
}

}  // namespace plimsoll::detail::report
