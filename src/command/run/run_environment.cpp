#include "command/run/run_environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/base/error.hpp"
#include "support/os/file.hpp"
#include "support/os/module.hpp"
#include "support/os/process.hpp"

namespace plimsoll::cli {
namespace {

constexpr std::string_view tracer_file = "libplimsoll_inject.so";

/// The lists have no escapes for their separators, and the dynamic loader expands "$".
bool can_be_listed(const std::string& path) { return path.find_first_of(" :,;$") == std::string::npos; }

/// Makes a link to `folder` with a plain name. It stays, as the command may leave processes behind.
std::filesystem::path plain_link_to(const std::filesystem::path& folder) {
  for (const char* parent : std::initializer_list<const char*>{std::getenv("TMPDIR"), "/tmp"}) {
    if (parent == nullptr || *parent != '/' || !can_be_listed(parent)) continue;
    // Whoever can write there chooses code for the command.
    const auto links = detail::os::own_folder(fmt::format("{}/plimsoll-", parent));
    if (!links) continue;
    std::filesystem::path link = fmt::format("{}/{:x}", *links, std::filesystem::hash_value(folder));
    std::error_code error;
    std::filesystem::create_directory_symlink(folder, link, error);
    if (std::filesystem::equivalent(folder, link, error)) return link;
  }
  detail::fail(
      ErrorCode::unsupported,
      "LD_PRELOAD cannot name a library in {}, and no link to it could be made: set TMPDIR to a folder of "
      "yours whose path has no blank or punctuation",
      detail::in_quotes(folder.string()));
}

class VariableList {
 public:
  [[nodiscard]] std::string get(const std::string& name) {
    const auto entry = find(name);
    return entry == entries_.end() ? "" : entry->substr(name.size() + 1);
  }

  void set(const std::string& name, const std::string& value) {
    const auto entry = find(name);
    (entry == entries_.end() ? entries_.emplace_back() : *entry) = name + '=' + value;
  }

  /// Puts `item` last, in place of any that ends in `same`, such as the tracer of an outer run.
  void append(const std::string& name, std::string_view separators, std::string_view item,
              std::string_view same) {
    const std::string old = get(name);
    std::string list;
    for (std::size_t start = 0; start < old.size();) {
      const std::size_t end = std::min(old.find_first_of(separators, start), old.size());
      const std::string other = old.substr(start, end - start);
      if (!other.empty() && !other.ends_with(same)) list += other + separators.front();
      start = end + 1;
    }
    set(name, list.append(item));
  }

  std::vector<std::string> take() { return std::move(entries_); }

 private:
  std::vector<std::string>::iterator find(const std::string& name) {
    return std::ranges::find_if(entries_,
                                [&](const std::string& entry) { return entry.starts_with(name + '='); });
  }

  std::vector<std::string> entries_ = detail::os::environment();
};

}  // namespace

std::string find_tracer() {
  const std::filesystem::path path =
      detail::find_module({tracer_file, "install it with the command", "", ErrorCode::unsupported});
  return can_be_listed(path) ? path : plain_link_to(path.parent_path()) / tracer_file;
}

std::vector<std::string> traced_environment(const std::string& tracer, const detail::RunSettings& settings,
                                            const std::optional<std::string>& system_budget) {
  VariableList variables;
  if (system_budget) variables.set("PLIMSOLL_SYSTEM_BUDGET", *system_budget);
  for (const auto& [name, value] : settings.to_environment()) variables.set(name, value);
  variables.append("LD_PRELOAD", ": ", tracer, tracer_file);
  variables.append("OPENCL_LAYERS", ":", tracer, tracer_file);
  variables.append("XPTI_SUBSCRIBERS", ",", tracer, tracer_file);
  variables.append("UR_ENABLE_LAYERS", ",", "UR_LAYER_TRACING", "UR_LAYER_TRACING");
  variables.set("XPTI_TRACE_ENABLE", "1");
  // Each libsycl opens it by its own search path, and so finds the one that belongs to it.
  if (variables.get("XPTI_FRAMEWORK_DISPATCHER").empty())
    variables.set("XPTI_FRAMEWORK_DISPATCHER", "libxptifw.so");
  // AddressSanitizer refuses to start after any other library. The tracer replaces none of its functions.
  if (const std::string options = variables.get("ASAN_OPTIONS");
      !options.ends_with("verify_asan_link_order=0")) {
    variables.set("ASAN_OPTIONS", options + (options.empty() ? "" : ":") + "verify_asan_link_order=0");
  }
  return variables.take();
}

}  // namespace plimsoll::cli
