#pragma once

#include <cstddef>
#include <cstdint>
#include <plimsoll/call_site.hpp>
#include <string>
#include <string_view>

namespace plimsoll::detail {

/// Stands for a label's text throughout the process. Zero is no label.
using LabelId = std::uint32_t;

constexpr std::size_t longest_label = 255;
constexpr std::size_t most_labels = 65536;

/// Longer text is cut. Past `most_labels`, new texts share one label, so that the table stays bounded.
/// A text that has been used lately takes no lock.
LabelId intern_label(std::string_view text);

std::string_view label_text(LabelId id);

/// Returns "file:line", or else a binary and an offset as addr2line takes them.
std::string describe_site(const Site& site);

}  // namespace plimsoll::detail
