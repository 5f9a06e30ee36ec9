// Solves Poisson's equation in a cube by conjugate gradients, preconditioned with symmetric Gauss-Seidel. It
// asks each operation what it needs, and then runs under a budget of exactly the total.
//
//   example_conjugate_gradients [DEVICE] [POINTS ALONG A SIDE]

#include "common.hpp"

namespace {

/// An operation with the state that it keeps between its runs.
struct Stateful {
  math::Operation operation;
  pl::Array<std::byte> state{};
};

}  // namespace

int main(int argc, char** argv) try {
  const int side = size_from(argc, argv, 160, 600);
  const pl::Device device = device_from(argc, argv);
  const pl::Stream stream = device.make_stream();
  const Csr<double> host = stencil<double>({side, side, side}, 6);
  const math::Matrix shape = host.shape();

  // The matrix never changes, so it is analysed and checked only once.
  const math::Options steady{.assumes_unchanged = true};
  Stateful multiply{{device, math::spmv<double>(shape), steady}};
  Stateful forward{{device, math::sptrsv<double>(shape.triangular(math::Triangle::lower)), steady}};
  Stateful backward{{device, math::sptrsv<double>(shape.triangular(math::Triangle::upper)), steady}};
  Stateful add{{device, math::axpy<double>(shape.rows)}};
  Stateful dot{{device, math::dot<double>(shape.rows)}};
  const auto all = {&multiply, &forward, &backward, &add, &dot};

  // A matrix, five vectors, one number, each operation's state, and one scratch that they all share.
  std::size_t bytes =
      host.device_bytes() + (5 * padded(host.rows() * sizeof(double))) + padded(sizeof(double));
  std::size_t scratch_bytes = 0;
  for (const Stateful* each : all) {
    bytes += padded(each->operation.needs().state_bytes);
    scratch_bytes = std::max(scratch_bytes, each->operation.needs().scratch_bytes);
  }
  bytes += padded(scratch_bytes);
  // So far the budget holds only what the vendors' libraries took when the operations were made.
  const std::size_t vendor_bytes = device.statistics().held_bytes;
  const std::size_t budget_bytes = round_up(bytes, device.info().page_bytes) + vendor_bytes;
  std::cout << shape.rows << " unknowns need " << pl::format_size(bytes) << ", and vendors' libraries "
            << pl::format_size(vendor_bytes) << '\n';
  device.set_budget(budget_bytes);

  // In an arena, blocks of all sizes lie side by side.
  const pl::Arena arena = device.reserve(bytes);
  const pl::AllocateOptions inside{.arena = &arena};
  const auto row_offsets = upload(host.row_offsets, stream, inside);
  const auto columns = upload(host.columns, stream, inside);
  const auto values = upload(host.values, stream, inside);
  const math::MatrixOperand a{row_offsets, columns, values};
  const std::vector<double> zeros(host.rows());
  const std::vector<double> b = host.times(known_solution(host.rows()));
  auto r = upload(b, stream, inside);
  auto x = upload(zeros, stream, inside);
  auto p = upload(zeros, stream, inside);
  auto q = upload(zeros, stream, inside);
  auto z = upload(zeros, stream, inside);
  pl::Array<double> number{device, 1, stream, inside};
  pl::Array<std::byte> scratch{device, scratch_bytes, stream, inside};
  for (Stateful* each : all) each->state = {device, each->operation.needs().state_bytes, stream, inside};

  const auto run = [&](Stateful& each, const math::Arguments& arguments) {
    each.operation.run(stream, arguments, {.scratch = scratch, .state = each.state});
  };
  const auto product = [&](const pl::Array<double>& u, const pl::Array<double>& v) {
    double result = 0;
    run(dot, {.x = u, .y = v, .result = number});
    stream.copy(&result, number.data(), sizeof result);
    stream.synchronize();
    return result;
  };

  const double goal = 1e-22 * product(r, r);
  double old_rz = 1;
  int iterations = 0;
  for (; iterations < 10 * side && product(r, r) > goal; ++iterations) {
    // The diagonal between the two solves is constant, and so does not matter.
    run(forward, {.a = a, .x = r, .y = q});
    run(backward, {.a = a, .x = q, .y = z});
    const double rz = product(r, z);
    run(add, {.alpha = rz / std::exchange(old_rz, rz), .x = p, .y = z});
    p.swap(z);
    run(multiply, {.a = a, .x = p, .y = q});
    const double length = rz / product(p, q);
    run(add, {.alpha = length, .x = p, .y = x});
    run(add, {.alpha = -length, .x = q, .y = r});
  }
  std::cout << iterations << " iterations\n";
  return verdict(device, budget_bytes, is_known_solution(x));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
