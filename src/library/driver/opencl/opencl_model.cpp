#include "library/driver/opencl/opencl_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <plimsoll/size.hpp>

#include "support/base/settings.hpp"

namespace plimsoll::detail::ocl {
namespace {

/// In the order of Model.
constexpr std::array<std::string_view, 6> model_words{"usm",        "system_svm",     "fine_svm",
                                                      "coarse_svm", "device_address", "buffers"};
constexpr std::array<std::string_view, 6> model_titles{
    "Intel USM", "system SVM", "fine SVM", "coarse SVM", "buffers with device addresses", "buffers"};

std::string_view title_of(Model model) { return model_titles.at(static_cast<std::size_t>(model)); }

bool offers(const Facts& facts, Model model) {
  const auto has_svm = [&](cl_bitfield grains) { return (facts.svm & grains) == grains; };
  switch (model) {
    case Model::usm: return facts.has_device_usm;
    case Model::system_svm:
      return has_svm(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER |
                     CL_DEVICE_SVM_FINE_GRAIN_SYSTEM);
    case Model::fine_svm: return has_svm(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER);
    case Model::coarse_svm: return has_svm(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    case Model::device_address: return facts.has_buffer_addresses;
    case Model::buffers: break;
  }
  return true;
}

Model choose_model(const Facts& facts, std::optional<Model> forced) {
  if (forced && !offers(facts, *forced)) {
    fail(ErrorCode::no_device, "PLIMSOLL_OPENCL_MEMORY asks for {}, which {} lacks", title_of(*forced),
         in_quotes(facts.product));
  }
  Model model = forced.value_or(Model::usm);
  while (!offers(facts, model)) model = static_cast<Model>(static_cast<int>(model) + 1);
  return model;
}

}  // namespace

std::optional<Model> forced_model() {
  const auto word = settings::opencl_memory();
  if (!word) return std::nullopt;
  const auto* found = std::ranges::find(model_words, *word);
  if (found == model_words.end()) {
    fail(ErrorCode::invalid_argument, "PLIMSOLL_OPENCL_MEMORY: {} is none of {}", in_quotes(*word),
         fmt::join(model_words, ", "));
  }
  return static_cast<Model>(found - model_words.begin());
}

Description describe(const Facts& facts, unsigned index, std::optional<Model> forced) {
  constexpr std::size_t page_bytes = 2_MiB;
  const Model model = choose_model(facts, forced);
  const bool is_usm = model == Model::usm;
  const bool is_fine = model == Model::system_svm || model == Model::fine_svm;
  // Where the device has its own memory, fine-grained SVM stays on the host. That is right for pinned memory
  // only: blocks would be slow, and managed pages would never move.
  const bool is_all_fine = is_fine && facts.shares_host_memory;
  DeviceInfo info{
      .name = fmt::format("opencl:{}", index),
      .vendor = facts.vendor,
      .product = fmt::format("{} ({})", facts.product, facts.platform_name),
      .total_bytes = facts.total_bytes,
      .page_bytes = page_bytes,
      .has_pointers = model != Model::buffers,
      .host_accessible = is_all_fine,
      .is_gpu = facts.is_gpu,
      .shares_host_memory = facts.shares_host_memory,
      .uses_host_pointers = (is_usm || model == Model::system_svm) && offers(facts, Model::system_svm),
      .largest_block_bytes = round_down(excess(facts.most_bytes, padding_bytes(model)), page_bytes),
      .memory_model = std::string{title_of(model)}};
  if (info.largest_block_bytes == 0) {
    fail(ErrorCode::no_device, "{} allows only {} per allocation", in_quotes(facts.product),
         format_size(facts.most_bytes));
  }
  if (is_usm ? facts.has_host_usm : is_fine) info.kinds.push_back(MemoryKind::pinned);
  if (is_usm ? facts.has_shared_usm : is_all_fine) info.kinds.push_back(MemoryKind::managed);
  if (info.has_pointers) info.kinds.push_back(MemoryKind::shareable);
  // The runtimes of GPUs and other accelerators may stage ordinary host memory during the call.
  return {facts,
          model,
          std::move(info),
          {.measures_free_memory = false,
           .orders_pageable_copies = facts.shares_host_memory && !facts.is_gpu,

           .holds_streams = true,
           .least_alignment = model == Model::buffers ? facts.sub_buffer_alignment : 1,
           .card = facts.card}};
}

}  // namespace plimsoll::detail::ocl
