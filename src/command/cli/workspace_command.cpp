#include <fmt/core.h>

#include <algorithm>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/cli/workspace_arguments.hpp"
#include "command/workspace/workspace_report.hpp"
#include "library/math/shapes.hpp"
#include "support/base/settings.hpp"

namespace plimsoll::cli {
namespace {

using detail::WorkspaceReport;

Json workspace_json(const math::Description& description, const WorkspaceReport& report, bool was_run) {
  const auto* choice = report.algorithms.empty() ? nullptr : &report.algorithms[report.choice];
  Json object{{"fits", !report.failure},
              {"operation", math::name_of(description.kind)},
              {"type", name_of(description.scalar)},
              {"device", report.device.name},
              {"budget_bytes", report.budget_bytes},
              {"least_budget_bytes", choice != nullptr ? Json(choice->needed_bytes) : Json()},
              {"algorithm", choice != nullptr && !report.failure ? Json(choice->needs.algorithm) : Json()},
              {"failure", value_or_null(report.failure)}};
  for (const char* list : {"algorithms", "operands", "vendors"}) object[list] = Json::array();
  for (const auto& [needs, needed_bytes, is_within_limit, fits] : report.algorithms) {
    object["algorithms"].push_back({{"name", needs.algorithm},
                                    {"scratch_bytes", needs.scratch_bytes},
                                    {"state_bytes", needs.state_bytes},
                                    {"least_budget_bytes", needed_bytes},
                                    {"fits", fits}});
  }
  for (const auto& [name, bytes] : report.operands)
    object["operands"].push_back({{"name", name}, {"bytes", bytes}});
  for (const Holder& vendor : report.vendors) {
    object["vendors"].push_back({{"name", vendor.label}, {"bytes", vendor.live_bytes}});
  }
  if (report.result_nonzeros) {
    object["result_nonzeros"] = *report.result_nonzeros;
    object["result_is_bound"] = report.is_result_bound;
  }
  if (was_run) {
    object["peak_held_bytes"] = report.peak_held_bytes;
    object["result_sum"] = report.result_sum ? Json(report.result_sum->real()) : Json();
    object["result_sum_imaginary"] = report.result_sum ? Json(report.result_sum->imag()) : Json();
  }
  return object;
}

std::string shapes_in(const math::Description& d) {
  if (d.kind == math::Kind::fft) {
    std::string lengths = std::to_string(d.fft.lengths[0]);
    for (std::size_t i = 1; i < detail::rank_of(d.fft); ++i)
      lengths += fmt::format(" x {}", d.fft.lengths[i]);
    return fmt::format("{} points, batch of {}", lengths, d.fft.batch);
  }
  if (d.kind >= math::Kind::axpy && d.kind <= math::Kind::nrm2) return fmt::format("{} elements", d.size);
  const math::Matrix& a = d.batch.empty() ? d.a : d.batch[0].a;
  std::string text = fmt::format("a is {} x {}", a.rows, a.columns);
  if (a.is_sparse)
    text += fmt::format(" with {} nonzeros and {}-bit indices", a.nonzeros, 8 * detail::bytes_of(a.index));
  if (!d.b.is_sparse && d.b.columns != 0) text += fmt::format(", b is {} x {}", d.b.rows, d.b.columns);
  if (!d.batch.empty()) text += fmt::format(", batch of {}", d.batch.size());
  return text;
}

void print_algorithms(const WorkspaceReport& report) {
  std::size_t width = 13;
  for (const auto& each : report.algorithms) width = std::max(width, each.needs.algorithm.size());
  const auto row = [&](std::string_view name, std::string_view scratch, std::string_view state,
                       std::string_view needed, std::string_view fits) {
    fmt::print("{:<{}} {:>11} {:>11} {:>13}  {}\n", name, width, scratch, state, needed, fits);
  };
  row("algorithm", "scratch", "state", "least budget", "fits");
  for (const auto& [needs, needed_bytes, is_within_limit, fits] : report.algorithms) {
    row(needs.algorithm, format_size(needs.scratch_bytes), format_size(needs.state_bytes),
        format_size(needed_bytes), fits ? "yes" : (is_within_limit ? "no" : "no: over the limit"));
  }
}

void print_workspace(const math::Description& description, const WorkspaceReport& report) {
  const auto row = [](std::string_view name, const std::string& value) {
    fmt::print("{:<13} {}\n", name, value);
  };
  const auto add = [](std::string& list, std::string_view name, std::size_t bytes) {
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, format_size(bytes));
  };
  std::string operands;
  std::string vendors;
  for (const auto& [name, bytes] : report.operands) add(operands, name, bytes);
  for (const Holder& vendor : report.vendors) add(vendors, vendor.label, vendor.live_bytes);

  row("operation", fmt::format("{} in {}: {}", math::name_of(description.kind), name_of(description.scalar),
                               shapes_in(description)));
  row("device", fmt::format("{} ({})", report.device.name, report.device.product));
  if (report.algorithms.empty()) return row("result", "does not fit: " + report.failure.value_or(""));
  row("operands", operands);
  if (report.result_nonzeros) {
    row("nonzeros of c",
        fmt::format("{}{}", *report.result_nonzeros,
                    report.is_result_bound ? " at most: only a bound, from the dimensions" : ""));
  }
  row("vendors keep", vendors.empty() ? "nothing" : vendors);
  row("budget", format_size(report.budget_bytes));
  fmt::print("\n");
  print_algorithms(report);
  fmt::print("\n");
  if (const auto& sum = report.result_sum) {
    row("peak held", format_size(report.peak_held_bytes));
    row("sum", detail::is_complex(description.scalar) || sum->imag() != 0
                   ? fmt::format("{} {:+}i", sum->real(), sum->imag())
                   : fmt::format("{}", sum->real()));
  }
  const WorkspaceReport::Algorithm& choice = report.algorithms[report.choice];
  row("result", report.failure ? "does not fit: " + *report.failure
                               : fmt::format("fits with {}, from --budget {}", choice.needs.algorithm,
                                             choice.needed_bytes));
}

ExitStatus run_workspace(const WorkspaceArguments& arguments, bool is_json) {
  const detail::WorkspaceQuestion question{
      arguments.device,
      arguments.budget ? Budget::parse(*arguments.budget) : detail::settings::budget(),
      {.limit_bytes = arguments.limit ? parse_size(*arguments.limit) : SIZE_MAX,
       .use_once = arguments.use_once,
       .algorithm = arguments.algorithm},
      arguments.run};
  const detail::MathProblem problem = problem_of(arguments);
  const WorkspaceReport report = examine_workspace(problem, question);
  if (is_json) {
    print_json(workspace_json(problem.description, report, arguments.run));
  } else {
    print_workspace(problem.description, report);
  }
  return report.failure ? ExitStatus::does_not_fit : ExitStatus::success;
}

}  // namespace

Subcommand add_workspace_command(CLI::App& app) {
  const auto arguments = std::make_shared<WorkspaceArguments>();
  CLI::App* command = app.add_subcommand("workspace", "Say what a math operation needs, and whether it fits");
  std::string names = "One of:";
  for (std::size_t count = 0; const std::string_view name : operation_names()) {
    names.append(count++ % 8 == 0 ? "\n" : " ").append(name);
  }
  add_option(*command, "operation", arguments->operation, "OPERATION", names)->required();
  add_option(*command, "matrix", arguments->matrix, "MATRIX.mtx",
             "A Matrix Market file, plain or gzip. Without one, give --size");
  add_option(*command, "--device", arguments->device, "D",
             "auto (the default), host, cuda:0, or a product's name");
  add_option(*command, "--budget", arguments->budget, "SIZE",
             "Such as 512MiB, 8g, '1.5 GB', 80% or free (the default)");
  command->add_flag("--run", arguments->run, "Run it under the budget, with the fastest algorithm that fits");
  add_option(*command, "--size", arguments->size, "N[xN[xN]]",
             "The rows and columns of a, gemm's MxNxK, or the lengths");
  add_option(*command, "--nonzeros", arguments->nonzeros, "N", "Of a sparse a");
  add_option(*command, "--rhs", arguments->right_hand_sides, "N",
             "Right-hand sides: the columns of a dense b");
  add_option(*command, "--batch", arguments->batch, "N", "How many transforms, or copies of a");
  add_option(*command, "--type", arguments->type, "T",
             "float32, float64 (the default), complex64 or complex128");
  add_option(*command, "--index", arguments->index, "BITS", "32 or 64");
  add_option(*command, "--structure", arguments->structure, "S",
             "Read a as symmetric, hermitian, triangular or unit-triangular");
  add_option(*command, "--triangle", arguments->triangle, "T", "lower (the default) or upper");
  command->add_flag("--transpose", arguments->transpose, "Use the transpose of a");
  command->add_flag("--adjoint", arguments->adjoint, "Use the conjugate transpose of a")
      ->excludes("--transpose");
  command->add_flag("--row-major", arguments->row_major, "Store dense matrices by rows");
  command->add_flag("--real", arguments->real, "fft: between reals and half a spectrum");
  command->add_flag("--backward", arguments->backward, "fft: with the positive exponent");
  command->add_flag("--in-place", arguments->in_place, "fft: the result replaces the input");
  add_option(*command, "--algorithm", arguments->algorithm, "NAME", "In place of the fastest that fits");
  add_option(*command, "--limit", arguments->limit, "SIZE", "The most scratch and state together");
  command->add_flag("--use-once", arguments->use_once, "Keep no state for later runs");
  return {command, [=](bool json) { return run_workspace(*arguments, json); }};
}

}  // namespace plimsoll::cli
