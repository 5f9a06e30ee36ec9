#include "command/symbols/symbols.hpp"

#include <backtrace.h>
#include <cxxabi.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "support/base/error.hpp"
#include "support/os/programs/child_process.hpp"
#include "support/os/programs/executable.hpp"
#include "support/trace/reader.hpp"

/// libbacktrace reads its main file and then all others that dl_iterate_phdr lists. The build points that
/// call here, so that it reads only the main file, with the addresses that the file itself gives.
extern "C" int plimsoll_list_main_file(int (*visit)(dl_phdr_info*, std::size_t, void*), void* data) {
  dl_phdr_info main_file{.dlpi_addr = 0, .dlpi_name = ""};
  return visit(&main_file, sizeof main_file, data);
}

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

void ignore_backtrace_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

std::vector<SourcePlace> places_of_call(backtrace_state* state, std::uint64_t address, bool with_lines) {
  using Places = std::vector<SourcePlace>;
  const auto add_line = [](void* data, std::uintptr_t, const char* file, int line, const char* function) {
    if (file == nullptr || line <= 0) return 0;
    static_cast<Places*>(data)->push_back({function != nullptr ? function : "",
                                           std::filesystem::path{file}.lexically_normal(),
                                           static_cast<std::uint64_t>(line)});
    return 0;
  };
  // The symbol table has the outermost function's whole name, which debug information may lack.
  const auto add_name = [](void* data, std::uintptr_t, const char* name, std::uintptr_t, std::uintptr_t) {
    if (name == nullptr) return;
    Places& places = *static_cast<Places*>(data);
    (places.empty() ? places.emplace_back() : places.back()).function = name;
  };
  Places places;
  if (with_lines) backtrace_pcinfo(state, address, add_line, ignore_backtrace_error, &places);
  backtrace_syminfo(state, address, add_name, ignore_backtrace_error, &places);
  return places;
}

/// Sends the address's index, the line, the function and the file of each place. All names come first without
/// lines, so that they survive if reading the lines crashes or takes too long.
void send_places(const os::ChildProcess& parent, const std::string& path,
                 std::span<const std::uint64_t> return_addresses) {
  backtrace_state* const state = backtrace_create_state(path.c_str(), 0, ignore_backtrace_error, nullptr);
  for (const bool with_lines : {false, true}) {
    for (std::size_t i = 0; state != nullptr && i < return_addresses.size(); ++i) {
      // What follows a call may be another line, or another function.
      for (const auto& [function, file, line] : places_of_call(state, return_addresses[i] - 1, with_lines))
        parent.send_text(
            fmt::format("{} {} {}{}{}{}", i, line, demangled_symbol(function), '\0', file, '\0'));
    }
  }
}

/// Finds the module's own file or, if that has been replaced, the debug file that was installed for it.
std::optional<std::string> file_of_build(const std::string& path, std::string_view build_id) {
  if (os::build_id_of(path) == build_id) return path;
  if (build_id.size() <= 2 || build_id.find('/') != std::string_view::npos) return std::nullopt;
  std::string debug =
      fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2));
  return os::build_id_of(debug) ? std::optional{std::move(debug)} : std::nullopt;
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
  std::vector<std::vector<SourcePlace>> places(return_addresses.size());
  const auto file = places.empty() ? std::nullopt : file_of_build(path, build_id);
  if (!file) return places;
  // libbacktrace never frees its tables, and a damaged file can crash it.
  const auto work = [&](const os::ChildProcess& parent) { send_places(parent, *file, return_addresses); };
  std::istringstream text;
  attempt([&] { text.str(os::output_of_child(work, std::chrono::seconds{30})); });
  std::size_t index = 0;
  for (SourcePlace place; text >> index >> place.line && std::getline(text.ignore(), place.function, '\0') &&
                          std::getline(text, place.file, '\0') && !text.eof();) {
    std::erase_if(places.at(index), [](const SourcePlace& earlier) { return earlier.line == 0; });
    places[index].push_back(place);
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
