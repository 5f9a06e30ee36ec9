#include "command/symbols/symbols.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

#include "command/symbols/elf_file.hpp"
#include "command/symbols/source_lines.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::detail {
namespace {

/// With its path, a name must fit one record.
constexpr std::size_t longest_symbol_bytes = 4096;

std::string demangled_symbol(std::string_view symbol) {
  std::string name{symbol.substr(0, symbol.find('@'))};
  if (name.starts_with("_Z")) {
    const std::unique_ptr<char, decltype(&std::free)> plain{
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free};
    if (plain) name = plain.get();
  }
  return name.substr(0, longest_symbol_bytes);
}

/// Names the addresses that lie within a function's size: in a stripped file, the nearest symbol is mostly
/// another function. One pass, as a table may have a million entries.
void name_functions(const ElfFile& file, std::span<const std::uint64_t> addresses,
                    std::vector<std::string_view>& names) {
  std::vector<std::size_t> order(addresses.size());
  std::iota(order.begin(), order.end(), 0);
  const auto address_at = [&](std::size_t i) { return addresses[i]; };
  std::ranges::sort(order, {}, address_at);
  for (const Elf64_Shdr& section : file.sections()) {
    const bool is_table = section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
    if (!is_table || section.sh_link >= file.sections().size()) continue;
    const std::string_view table = file.contents(section);
    const std::string_view strings = file.contents(file.sections()[section.sh_link]);
    for (std::size_t i = 0; i < table.size() / sizeof(Elf64_Sym); ++i) {
      const auto symbol = elf_entry<Elf64_Sym>(table, i);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      for (auto at = std::ranges::lower_bound(order, symbol.st_value, {}, address_at);
           at != order.end() && addresses[*at] - symbol.st_value < symbol.st_size; ++at) {
        // Of several names for one function, the shortest tends to be the public one.
        const std::string_view name = elf_string(strings, symbol.st_name);
        if (names[*at].empty() || name.size() < names[*at].size()) names[*at] = name;
      }
    }
  }
}

struct DebugFile {
  std::string path;
  ElfFile file;
};

/// Looks where gdb does.
std::optional<DebugFile> find_debug_file(const std::string& path, const std::optional<ElfFile>& module,
                                         std::string_view build_id) {
  std::vector<std::string> candidates;
  if (build_id.size() > 2) {
    candidates.push_back(
        fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2)));
  }
  const std::string_view link = module ? module->section(".gnu_debuglink") : std::string_view{};
  if (const std::string_view name = elf_string(link, 0); !name.empty()) {
    const std::string folder = std::filesystem::path{path}.parent_path();
    for (const std::string& place : {folder, folder + "/.debug", "/usr/lib/debug" + folder}) {
      candidates.push_back(fmt::format("{}/{}", place, name));
    }
  }
  const auto has_links_checksum = [&](std::string_view bytes) {
    return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) ==
           elf_entry<std::uint32_t>(link, (link.size() / sizeof(std::uint32_t)) - 1);
  };
  for (const std::string& candidate : candidates) {
    auto file = ElfFile::open(candidate);
    if (file && (build_id.empty() ? has_links_checksum(file->bytes()) : file->build_id() == build_id)) {
      return DebugFile{candidate, std::move(*file)};
    }
  }
  return std::nullopt;
}

/// A module's path and build id, and the return addresses in it.
using AddressesByModule = std::map<std::pair<std::string, std::string>, std::set<std::uint64_t>>;

AddressesByModule native_frames_of(const std::string& trace_path) {
  AddressesByModule modules;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::set<std::uint64_t>*> numbered;
  const auto reader = open_trace(trace_path);
  for (Event event; reader->next(event);) {
    if (event.kind == Event::Kind::module) {
      const std::size_t tab = event.text.find('\t');
      numbered[{event.process, event.count}] =
          &modules[{event.text.substr(tab + 1), event.text.substr(0, tab)}];
    } else if (event.kind == Event::Kind::frame) {
      const auto module = numbered.find({event.process, event.count});
      if (module != numbered.end()) module->second->insert(event.bytes);
    }
  }
  return modules;
}

}  // namespace

std::vector<std::vector<SourcePlace>> look_up_symbols(const std::string& path, std::string_view build_id,
                                                      std::span<const std::uint64_t> return_addresses) {
  if (return_addresses.empty()) return {};
  // What follows a call may be another line, or another function.
  std::vector<std::uint64_t> calls(return_addresses.size());
  std::ranges::transform(return_addresses, calls.begin(), [](std::uint64_t address) { return address - 1; });

  auto module = ElfFile::open(path);
  if (module && module->build_id() != build_id) module.reset();
  std::vector<std::string_view> names(calls.size());
  std::vector<std::vector<SourcePlace>> places(calls.size());
  std::optional<DebugFile> debug;
  if (module) name_functions(*module, calls, names);
  if (module && has_line_table(*module)) {
    places = source_lines(path, *module, calls);
  } else {
    debug = find_debug_file(path, module, build_id);
  }
  if (debug) {
    name_functions(debug->file, calls, names);
    if (has_line_table(debug->file)) places = source_lines(debug->path, debug->file, calls);
  }

  for (std::size_t i = 0; i < calls.size(); ++i) {
    // Without a line, addr2line has only guessed from the nearest symbol.
    std::erase_if(places[i], [](const SourcePlace& place) { return place.line == 0; });
    if (!names[i].empty()) {
      if (places[i].empty()) places[i].emplace_back();
      places[i].back().function = names[i];
    }
    for (SourcePlace& place : places[i]) place.function = demangled_symbol(place.function);
  }
  return places;
}

std::vector<Event> symbol_events(const std::string& trace_path) {
  const AddressesByModule modules = native_frames_of(trace_path);
  std::map<std::string_view, int> builds;
  for (const auto& module : modules) ++builds[module.first.first];
  std::vector<Event> events;
  for (const auto& [module, found] : modules) {
    const auto& [path, build_id] = module;
    // A record has no build id, so it would also name the frames of a build that the run has replaced.
    if (builds[path] > 1) continue;
    const std::vector<std::uint64_t> addresses(found.begin(), found.end());
    const auto places = look_up_symbols(path, build_id, addresses);
    for (std::size_t i = 0; i < places.size(); ++i) {
      for (const auto& [function, file, line] : places[i]) {
        events.push_back(
            {.kind = Event::Kind::symbol,
             .bytes = addresses[i],
             .count = line,
             .text = fmt::format("{}\t{}\t{}", path, function, file.substr(0, longest_symbol_bytes))});
      }
    }
  }
  return events;
}

}  // namespace plimsoll::detail
