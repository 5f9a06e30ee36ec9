#include "command/render/json.hpp"

#include "command/render/render.hpp"

namespace plimsoll::detail::report {
namespace json {
namespace {

/// Sets one key at a time, which compiles far faster than the library's nested lists.
class Object {
 public:
  Object& with(std::string_view key, Value value) {
    value_[std::string{key}] = std::move(value);
    return *this;
  }
  Object& with(std::string_view key, std::optional<std::uint64_t> number) {
    return with(key, number ? Value(*number) : Value());
  }
  Object& with(std::string_view key, std::uint64_t number) { return with(key, Value(number)); }
  /// For a number that is zero only where it is not known.
  Object& if_known(std::string_view key, std::uint64_t number) {
    return with(key, number != 0 ? Value(number) : Value());
  }
  Object& flag(std::string_view key, bool is_set) { return with(key, Value(is_set)); }
  Object& text(std::string_view key, std::string_view words) { return with(key, Value(words)); }

  template <class Items, class Convert>
  Object& list(std::string_view key, const Items& items, Convert convert) {
    Value values = Value::array();
    for (const auto& item : items) values.push_back(convert(item));
    return with(key, std::move(values));
  }

  Object& totals(const Totals& sums) {
    return with("peak_live_bytes", sums.peak_live_bytes)
        .with("events", sums.events)
        .with("allocations", sums.allocations)
        .with("frees", sums.frees)
        .with("failures", sums.failures)
        .with("allocated_bytes", sums.allocated_bytes)
        .with("copies", sums.copies)
        .with("copied_bytes", sums.copied_bytes)
        .with("submissions", sums.submissions)
        .with("waits", sums.waits)
        .with("waited_ns", sums.waited_ns);
  }

  Object& amounts(std::string_view key, Comparison::Amounts both) {
    return with(key, Object{}.with("before", both.before).with("after", both.after).done());
  }

  Value done() { return std::move(value_); }

 private:
  Value value_ = Value::object();
};

Value of_site(const Holders::Site& site) {
  return Object{}.text("site", site.site).with("bytes", site.bytes).with("blocks", site.blocks).done();
}

Value of_failure(const std::optional<Failure>& failure) {
  if (!failure) return {};
  return Object{}
      .with("requested_bytes", failure->requested_bytes)
      .text("refused_by", name_of(failure->refuser))
      .text("site", failure->site)
      .with("time_ns", failure->holders.time_ns)
      .list("holders", failure->holders.listed(), of_site)
      .done();
}

Value of_part(const Parts::Part& part) {
  return Object{}
      .text("kind", part.key)
      .text("description", part.label)
      .with("bytes", Value(part.bytes))
      .done();
}

Value of_paging(const std::optional<Paging>& paging) {
  if (!paging) return {};
  return Object{}
      .with("gates", paging->gates)
      .with("evicted_bytes", paging->evicted_bytes)
      .with("loaded_bytes", paging->loaded_bytes)
      .with("peak_on_host_bytes", paging->peak_on_host_bytes)
      .with("lost_ns", paging->lost_ns)
      .with("copying_ns", paging->copying_ns)
      .with("link_limit_ns", paging->link_limit_ns)
      .if_known("best_bytes_per_second", paging->best_bytes_per_second)
      .done();
}

Value of_device(const Device& device) {
  return Object{}
      .text("name", device.name)
      .text("product", device.product)
      .if_known("total_bytes", device.total_bytes)
      .with("budget_bytes", device.budget_bytes)
      .with("least_budget_bytes", device.least_budget_bytes)
      .with("least_budget_with_heap_bytes", device.least_budget_with_heap_bytes)
      .flag("least_budget_is_floor", device.is_least_budget_a_floor)
      .with("peak_live_bytes", device.peak_live_bytes)
      .with("peak_held_bytes", device.peak_held_bytes)
      .with("peak_driver_bytes", device.peak_driver_bytes)
      .with("peak_pinned_bytes", device.peak_pinned_bytes)
      .with("peak_overflow_bytes", device.peak_overflowed_bytes)
      .with("overflows", device.overflowed_blocks)
      .with("overflowed_bytes", device.overflowed_bytes)
      .with("overflowed_ns", device.overflowed_ns)
      .with("spills", device.spills)
      .with("spilled_bytes", device.spilled_bytes)
      .with("paging", of_paging(device.paging))
      .with("live_at_end_bytes", device.live_at_end_bytes)
      .with("live_at_end_blocks", device.live_at_end_blocks)
      .with("peak_time_ns", device.at_peak.time_ns)
      .list("holders", device.at_peak.listed(), of_site)
      .list("parts", device.parts.parts, of_part)
      .with("parts_total_bytes", device.parts.total_bytes)
      .flag("parts_total_from_driver", device.parts.is_drivers_figure)
      .with("first_failure", of_failure(device.first_failure))
      .with("last_failure", of_failure(device.latest_failure()))
      .done();
}

Value of_frame(const Frame& frame) {
  return Object{}
      .text("function", frame.function)
      .text("file", frame.file)
      .if_known("line", frame.line)
      .text("module", frame.module)
      .flag("own", frame.is_users)
      .done();
}

Value of_trace(const Trace& trace) {
  return Object{}
      .text("path", trace.path)
      .text("command", trace.command)
      .with("duration_ns", trace.duration_ns)
      .with("exit_status", trace.exit_status)
      .with("signal", trace.signal)
      .text("ending", trace.ending)
      .flag("cut_off", trace.is_cut_off)
      .list("facts", trace.facts, of_fact)
      .done();
}

Value of_route(const Route& route) {
  return Object{}
      .text("from", route.from)
      .text("to", route.to)
      .with("bytes", route.bytes)
      .with("copies", route.copies)
      .with("small_copies", route.small_copies)
      .done();
}

Value of_balance(const Balance& balance) {
  const auto of_member = [](const Balance::Member& member) {
    return Object{}
        .text("name", member.name)
        .with("rank", member.rank)
        .with("peak_live_bytes", member.peak_live_bytes)
        .done();
  };
  return Object{}
      .with("imbalance", Value(balance.imbalance))
      .with("mean_peak_live_bytes", balance.mean_bytes)
      .list("members", balance.members, of_member)
      .done();
}

Value of_comparison(const Comparison& comparison) {
  const auto of_finding = [](const Comparison::FindingChange& change) {
    return Object{}
        .text("status", name_of(change.status))
        .text("kind", name_of(change.kind))
        .flag("alarm", change.is_alarm)
        .text("site", change.site)
        .amounts("bytes", change.bytes)
        .amounts("count", change.count)
        .done();
  };
  const auto of_transfer = [](const Comparison::RouteChange& change) {
    Object object;
    object.text("from", change.from).text("to", change.to);
    return object.amounts("bytes", change.bytes).amounts("copies", change.copies).done();
  };
  const auto of_growth = [](const Comparison::SiteChange& change) {
    return Object{}.text("site", change.site).amounts("bytes", change.bytes).done();
  };
  Object object;
  object.with("baseline", Value(comparison.baseline_paths));
  for (const Comparison::Measure& measure : comparison.measures) object.amounts(measure.key, measure.amounts);
  return object.list("findings", comparison.findings, of_finding)
      .list("transfers", comparison.routes, of_transfer)
      .list("grown_sites", comparison.grown_sites, of_growth)
      .done();
}

}  // namespace

Value outline(const Report& report, const Comparison* comparison) {
  Object object;
  object.with("findings", Value::array())
      .totals(report.totals)
      .with("least_budget_bytes", report.least_budget_bytes)
      .with("least_budget_with_heap_bytes", report.least_budget_with_heap_bytes)
      .flag("least_budget_is_floor", report.is_least_budget_a_floor)
      .list("transfers", report.routes, of_route)
      .with("balance", report.balance ? of_balance(*report.balance) : Value())
      .list("traces", report.traces, of_trace)
      .with("processes", Value::array())
      .with("unseen", Value(report.unseen))
      .with("warnings", Value(report.warnings));
  if (comparison != nullptr) object.with("comparison", of_comparison(*comparison));
  return object.done();
}

Value of(const Report& report, const Finding& finding) {
  return Object{}
      .text("kind", name_of(finding.kind))
      .flag("alarm", finding.is_alarm)
      .with("bytes", finding.bytes)
      .with("count", finding.count)
      .text("site", finding.site)
      .text("evidence", finding.evidence)
      .text("remedy", finding.remedy)
      .text("process", finding.process ? report.processes.at(*finding.process).name : "")
      .text("device", finding.device)
      .list("stack", finding.stack, of_frame)
      .done();
}

Value of_fact(const Fact& fact) { return Object{}.text("name", fact.name).text("value", fact.value).done(); }

Value of(const Process& process) {
  return Object{}
      .text("name", process.name)
      .if_known("pid", process.id)
      .with("rank", process.rank)
      .text("host", process.host)
      .text("command", process.command)
      .with("trace", process.trace)
      .with("start_ns", process.start_ns)
      .with("end_ns", process.end_ns)
      .flag("ended_in_order", process.has_ended_in_order)
      .totals(process.totals)
      .if_known("peak_host_resident_bytes", process.peak_host_resident_bytes)
      .with("peak_in_flight", process.peak_in_flight)
      .with("held_back_ns", process.held_back_ns)
      .list("devices", process.devices, of_device)
      .list("facts", process.facts, of_fact)
      .with("notices", Value(process.notices))
      .done();
}

std::string written(const Value& value, int indent) {
  return value.dump(indent, ' ', true, Value::error_handler_t::replace);
}

}  // namespace json

std::string render_json(const Report& report, const Comparison* comparison) {
  json::Value object = json::outline(report, comparison);
  for (const Finding& finding : report.findings) object["findings"].push_back(json::of(report, finding));
  for (const Process& process : report.processes) object["processes"].push_back(json::of(process));
  return json::written(object, 2) + '\n';
}

}  // namespace plimsoll::detail::report
