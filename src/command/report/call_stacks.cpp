#include "command/report/call_stacks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <plimsoll/size.hpp>
#include <tuple>
#include <utility>

namespace plimsoll::detail::report {
namespace {

/// Other commands are named after the call that gave them.
bool names_a_kernel(std::string_view label) {
  const auto has = [&](std::string_view word) { return label.find(word) != std::string_view::npos; };
  if (!label.starts_with("clEnqueue") && !label.starts_with("urEnqueue") &&
      !label.starts_with("zeCommandListAppend"))
    return !has("Memset") && label != "memset";
  return has("Kernel") || has("Task") || has("CommandBuffer") || has("Graph");
}

std::string_view without_parameters(std::string_view function) noexcept {
  const std::string_view signature =
      function.substr(0, function.size() - (function.ends_with(" const") ? 6 : 0));
  if (!signature.ends_with(')')) return function;
  int depth = 0;
  for (std::size_t index = signature.size() - 1; index > 0; --index) {
    if (signature[index] == ')') ++depth;
    if (signature[index] == '(' && --depth == 0) return signature.substr(0, index);
  }
  return function;
}

}  // namespace

std::string line_for(const Frame& frame) {
  const std::string_view function = without_parameters(frame.function);
  if (!frame.file.empty()) return fmt::format("{} ({}:{})", function, file_name_of(frame.file), frame.line);
  const std::string_view module = file_name_of(frame.module);
  if (function.starts_with(fmt::format("{}+0x", module))) return frame.function;
  return module.empty() ? std::string{function} : fmt::format("{} ({})", function, module);
}

void CallStacks::define(const Event& event) {
  if (event.kind == Event::Kind::frame) {
    define_frame(event);
  } else if (!quotas_.take_text(event.text)) {
    return;
  } else if (event.kind == Event::Kind::label) {
    labels_[event.label] = {event.text, names_a_kernel(event.text)};
  } else {
    std::string_view path = event.text;
    const std::string_view build_id = take_field(path);
    modules_[event.count] = symbols_.build_at(path, build_id);
  }
}

void CallStacks::define_frame(const Event& event) {
  if (event.stack == 0 || !quotas_.frames.take()) return;
  Node node{.caller = index_of(event.other), .address_or_line = event.bytes};
  if (event.count != 0) {
    const auto module = modules_.find(event.count);
    node.module = module != modules_.end() ? module->second : nullptr;
    if (node.module == nullptr) {
      indices_[event.stack] = node.caller;
      return;
    }
    node.module->wanted.push_back(event.bytes);
    node.callers = callers(node.caller).calling(node.module->callers);
  } else {
    if (quotas_.text.take(event.text.size())) node.python_text = event.text;
    std::string_view file = event.text;
    take_field(file);
    node.callers = callers(node.caller).calling(Callers::of_python_file(file));
  }
  if (event.stack == nodes_in_order_ && nodes_in_order_ == nodes_.size()) {
    ++nodes_in_order_;
  } else {
    indices_[event.stack] = static_cast<std::uint32_t>(nodes_.size());
  }
  nodes_.push_back(std::move(node));
}

std::uint32_t CallStacks::index_of(std::uint64_t stack) const {
  // The tracer numbers its stacks as they come.
  if (stack < nodes_in_order_) return static_cast<std::uint32_t>(stack);
  const auto found = indices_.find(stack);
  return found != indices_.end() ? found->second : 0;
}

std::string_view CallStacks::label_text(std::uint64_t label) const {
  const auto found = labels_.find(label);
  return found != labels_.end() ? found->second.text : std::string_view{};
}

CallStacks::Command CallStacks::note_command(std::uint32_t stack, std::uint64_t label,
                                             std::uint64_t kernels) {
  Node& node = nodes_[stack];
  node.last_use = kernels;
  Command command{.is_first_of_its_kind = !std::exchange(node.has_given_command, true)};
  if (const auto found = labels_.find(label); found != labels_.end()) {
    command.is_kernel = found->second.is_kernel;
    if (!std::exchange(found->second.has_named_command, true)) command.is_first_of_its_kind = true;
  }
  return command;
}

std::vector<Frame> CallStacks::frames_of(std::uint32_t stack) const {
  const Node& node = nodes_[stack];
  if (node.module != nullptr) return SymbolTable::frames_at(*node.module, node.address_or_line);
  std::string_view file = node.python_text;
  const std::string_view function = take_field(file);
  return {{std::string{function.empty() ? "unknown" : function}, std::string{file}, node.address_or_line}};
}

CallStacks::Choice CallStacks::extend(Choice choice, std::uint32_t stack, std::vector<Frame>& frames) const {
  for (auto index = static_cast<std::uint32_t>(frames.size()); index-- > 0;) {
    Frame& frame = frames[index];
    SiteRank site_rank =
        nodes_[stack].module != nullptr ? site_rank_of_native(frame) : site_rank_of_python(frame);
    if (choice.is_below_entry && site_rank == SiteRank::users) site_rank = SiteRank::runtime;
    frame.is_users = site_rank >= SiteRank::users;
    if (site_rank >= choice.site_rank) choice = {stack, index, site_rank, choice.is_below_entry};
    choice.is_below_entry = choice.is_below_entry || is_runtime_entry(frame);
  }
  return choice;
}

CallStacks::Choice CallStacks::choice_for(std::uint32_t stack) const {
  std::vector<std::uint32_t> unknown;
  for (; stack != 0 && !nodes_[stack].choice; stack = nodes_[stack].caller) unknown.push_back(stack);
  Choice choice = nodes_[stack].choice.value_or(Choice{});
  for (; !unknown.empty(); unknown.pop_back()) {
    std::vector<Frame> frames = frames_of(unknown.back());
    choice = extend(choice, unknown.back(), frames);
    nodes_[unknown.back()].choice = choice;
  }
  return choice;
}

std::string CallStacks::block_name_of(const SiteKey& origin) const {
  return origin.bytes != 0 ? fmt::format("blocks of {}", format_size(origin.bytes))
                           : std::string{label_text(origin.label)};
}

std::string CallStacks::site_of(const SiteKey& origin) const {
  if (origin.stack == 0) return block_name_of(origin);
  const Choice choice = choice_for(origin.stack);
  return line_for(frames_of(choice.node).at(choice.frame));
}

Place CallStacks::place_of(const SiteKey& origin) const {
  Place place{site_of(origin), {}};
  for (std::uint32_t stack = origin.stack; stack != 0 && place.stack.size() < rules::most_stack_depth;
       stack = nodes_[stack].caller) {
    std::vector<Frame> frames = frames_of(stack);
    std::ignore = extend(choice_for(nodes_[stack].caller), stack, frames);
    std::ranges::move(frames, std::back_inserter(place.stack));
  }
  if (const std::string name = block_name_of(origin); !name.empty())
    place.stack.insert(place.stack.begin(), {.function = name, .is_users = origin.stack == 0});
  return place;
}

}  // namespace plimsoll::detail::report
