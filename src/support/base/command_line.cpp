#include "support/base/command_line.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "support/base/text.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::string_view secret_mask = "***";
constexpr std::size_t longest_command_bytes = 4096;

bool is_name_letter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
}

/// A name is judged by its end, so that --max-tokens and --tokenizer stay readable.
bool names_secret(std::string_view word) {
  const std::string name = lowered(word);
  constexpr std::array endings{"password",      "passwd", "passphrase", "pwd",       "secret",      "token",
                               "key",           "auth",   "credential", "signature", "credentials", "cookie",
                               "authorization", "bearer", "-pass",      "_pass"};
  return name == "pass" || name == "sig" ||
         std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

bool is_known_token(std::string_view word) {
  constexpr std::size_t shortest = 20;
  constexpr std::array prefixes{"hf_",    "ghp_", "gho_", "ghs_", "github_pat_",
                                "glpat-", "sk-",  "xox",  "AKIA", "eyJ"};
  return word.size() >= shortest && std::ranges::any_of(word, [](char c) { return c >= 'A' && c <= 'Z'; }) &&
         std::ranges::any_of(prefixes, [&](const char* prefix) { return word.starts_with(prefix); });
}

/// Takes the value at the start of `rest`. In a script it ends at a blank, unless it is quoted.
void drop_secret(std::string_view& rest, bool is_whole_argument) {
  const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
  const std::size_t end = is_quoted ? rest.find(rest.front(), 1) : rest.find_first_of(" \t\n");
  rest.remove_prefix(is_whole_argument || end == std::string_view::npos ? rest.size()
                                                                        : end + (is_quoted ? 1 : 0));
}

/// An argument may be a script, a URL or JSON, with secrets anywhere in it.
std::string masked_argument(std::string_view rest) {
  std::string result;
  while (!rest.empty()) {
    if (rest.starts_with("://")) {
      rest.remove_prefix(3);
      result += "://";
      if (const auto at = rest.substr(0, rest.find_first_of("/ \t\n")).rfind('@');
          at != std::string_view::npos) {
        result += secret_mask;
        rest.remove_prefix(at);
      }
      continue;
    }
    const auto letters =
        static_cast<std::size_t>(std::ranges::find_if_not(rest, is_name_letter) - rest.begin());
    const std::string_view name = rest.substr(0, std::max<std::size_t>(letters, 1));
    const bool is_first = result.empty();
    rest.remove_prefix(name.size());
    result += is_known_token(name) ? secret_mask : name;
    if (!names_secret(name)) continue;

    const std::size_t sign = rest.find_first_not_of("\"' ");
    const bool has_sign = sign != std::string_view::npos && (rest[sign] == '=' || rest[sign] == ':');
    const bool takes_next_word =
        rest.starts_with(' ') && (name.starts_with('-') || lowered(name) == "bearer");
    if (!has_sign && !takes_next_word) continue;
    const std::size_t value = std::min(rest.find_first_not_of(' ', has_sign ? sign + 1 : 0), rest.size());
    result.append(rest.substr(0, value)).append(secret_mask);
    rest.remove_prefix(value);
    // "Authorization: Basic X" has two words.
    if (lowered(name) == "authorization") break;
    drop_secret(rest, is_first);
  }
  return result;
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](char c) {
    return is_name_letter(c) || std::string_view{"./=:,+@%*"}.find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return quoted + "'";
}

}  // namespace

std::string masked_command_line(std::span<const std::string> words) {
  std::string line;
  bool is_secret = false;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    const bool is_value = is_secret && !word.starts_with("--");
    line += is_value ? std::string{secret_mask} : shell_quoted(masked_argument(word));
    is_secret =
        !is_value && word.starts_with('-') && word.find('=') == std::string::npos && names_secret(word);
    if (line.size() > longest_command_bytes) return line.substr(0, longest_command_bytes) + "...";
  }
  return line;
}

}  // namespace plimsoll::detail
