#include "analysis/report/call_stacks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <plimsoll/size.hpp>
#include <utility>

namespace plimsoll::detail::report {
namespace {

/// Other commands are named after the call that gave them.
bool names_a_kernel(std::string_view label) {
  const auto has = [&](std::string_view word) { return label.find(word) != std::string_view::npos; };
  if (!label.starts_with("clEnqueue") && !label.starts_with("urEnqueue"))
    return !has("Memset") && label != "memset";
  return has("Kernel") || has("Task") || has("CommandBuffer");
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

/// Marks the user's frames, and returns the index of the site.
std::size_t choose_site(std::vector<Frame>& stack, std::vector<Standing>& standings) {
  bool is_below_entry = false;
  for (std::size_t index = stack.size(); index-- > 0;) {
    if (is_below_entry && standings[index] == Standing::users) standings[index] = Standing::runtime;
    is_below_entry = is_below_entry || is_runtime_entry(stack[index]);
    stack[index].is_users = standings[index] >= Standing::users;
  }
  return static_cast<std::size_t>(std::ranges::max_element(standings) - standings.begin());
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
    SymbolTable::Module* module = modules_[event.count] = symbols_.module_at(path);
    if (module != nullptr) module->build_id = build_id;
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

Place CallStacks::place_of(const Origin& origin) const {
  Place place;
  std::vector<Standing> standings;
  for (std::uint32_t index = origin.stack; index != 0 && place.stack.size() < rules::most_stack_depth;
       index = nodes_[index].caller) {
    const Node& node = nodes_[index];
    if (node.module == nullptr) {
      std::string_view file = node.python_text;
      const std::string_view function = take_field(file);
      place.stack.push_back(
          {std::string{function.empty() ? "unknown" : function}, std::string{file}, node.address_or_line});
      standings.push_back(standing_of_python(place.stack.back()));
      continue;
    }
    for (Frame& frame : SymbolTable::frames_at(*node.module, node.address_or_line)) {
      standings.push_back(standing_of_native(frame));
      place.stack.push_back(std::move(frame));
    }
  }
  if (!place.stack.empty()) place.site = line_for(place.stack[choose_site(place.stack, standings)]);

  const std::string name = origin.bytes != 0 ? fmt::format("blocks of {}", format_size(origin.bytes))
                                             : std::string{label_text(origin.label)};
  if (!name.empty())
    place.stack.insert(place.stack.begin(), {.function = name, .is_users = origin.stack == 0});
  if (place.site.empty()) place.site = name;
  return place;
}

}  // namespace plimsoll::detail::report
