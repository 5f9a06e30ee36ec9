#include "command/report/symbol_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace plimsoll::detail::report {
namespace {

void look_up_wanted(SymbolTable::Module& module) {
  std::vector<std::uint64_t> addresses = std::exchange(module.wanted, {});
  std::erase_if(addresses, [&](std::uint64_t address) { return !module.places.try_emplace(address).second; });
  auto found = look_up_symbols(module.path, module.build_id.value_or(""), addresses);
  for (std::size_t index = 0; index < std::min(found.size(), addresses.size()); ++index) {
    module.places[addresses[index]] = std::move(found[index]);
  }
}

}  // namespace

std::string_view take_field(std::string_view& text) noexcept {
  const std::string_view field = text.substr(0, text.find('\t'));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

SymbolTable::Module* SymbolTable::module_at(std::string_view path) {
  if (const auto known = modules_.find(path); known != modules_.end()) return &known->second;
  if (!quotas_.take_text(path)) return nullptr;
  return &modules_.emplace(path, Module{.path = std::string{path}, .callers = Callers::of_module(path)})
              .first->second;
}

SymbolTable::Module* SymbolTable::build_at(std::string_view path, std::string_view build_id) {
  Module* module = module_at(path);
  if (module != nullptr && module->build_id && *module->build_id != build_id) {
    module = module_at(fmt::format("{}\t{}", build_id, path));
  }
  if (module != nullptr) {
    module->path = path;
    module->build_id = build_id;
  }
  return module;
}

void SymbolTable::add_symbol(const Event& event) {
  std::string_view text = event.text;
  Module* module = module_at(take_field(text));
  if (module == nullptr || !quotas_.take_text(text)) return;
  const std::string_view function = take_field(text);
  std::vector<SourcePlace>& places = module->places[event.bytes];
  if (places.size() < rules::most_stack_depth) {
    places.push_back({std::string{function}, std::string{text}, event.count});
  }
}

std::vector<Frame> SymbolTable::frames_at(Module& module, std::uint64_t address) {
  if (!module.places.contains(address)) look_up_wanted(module);
  std::vector<Frame> frames;
  for (const auto& [function, file, line] : module.places[address]) {
    frames.push_back({function, file, line, module.path});
  }
  if (frames.empty()) frames.push_back({.function = {}, .module = module.path});
  for (Frame& frame : frames) {
    if (frame.function.empty()) frame.function = fmt::format("{}+{:#x}", file_name_of(module.path), address);
  }
  return frames;
}

}  // namespace plimsoll::detail::report
