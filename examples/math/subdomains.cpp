// Takes an implicit time step on 4,096 unequal subdomains, by symmetric Gauss-Seidel sweeps on 16 threads and
// streams. Its budget is a total that it works out beforehand, and that no order of the threads can exceed.
//
//   example_subdomains [DEVICE] [MOST POINTS ALONG A SUBDOMAIN'S SIDE]

#include <array>
#include <future>
#include <random>

#include "common.hpp"

namespace {

constexpr std::size_t subdomain_count = 4096;
constexpr std::size_t thread_count = 16;
constexpr double diagonal = 16;

class Subdomain {
 public:
  Subdomain(const pl::Device& device, int width, int height)
      : host_{stencil({width, height}, diagonal)}, host_b_{host_.times(known_solution(host_.rows()))} {
    // The matrix never changes, so it is analysed and checked only once.
    const auto make = [&](const math::Description& description) {
      return math::Operation{device, description, {.assumes_unchanged = true}};
    };
    const math::Matrix shape = host_.shape();
    operations_ = {make(math::spmv<double>(shape)),
                   make(math::sptrsv<double>(shape.triangular(math::Triangle::lower))),
                   make(math::sptrsv<double>(shape.triangular(math::Triangle::upper))),
                   make(math::axpy<double>(shape.rows))};
  }

  [[nodiscard]] std::size_t lasting_bytes() const {
    std::size_t bytes = host_.device_bytes() + (2 * padded(vector_bytes()));
    for (const auto& operation : operations_) bytes += padded(operation.needs().state_bytes);
    return bytes;
  }
  /// A sweep holds three temporaries at most: two vectors and one operation's scratch.
  [[nodiscard]] std::size_t largest_temporary_bytes() const {
    std::size_t bytes = vector_bytes();
    for (const auto& operation : operations_) bytes = std::max(bytes, operation.needs().scratch_bytes);
    return bytes;
  }

  void place(const pl::Stream& stream, const pl::Arena& arena) {
    const pl::AllocateOptions inside{.label = "subdomain", .arena = &arena};
    row_offsets_ = upload(host_.row_offsets, stream, inside);
    columns_ = upload(host_.columns, stream, inside);
    values_ = upload(host_.values, stream, inside);
    b_ = upload(host_b_, stream, inside);
    x_ = {stream.device(), b_.size(), stream, inside};
    stream.fill(x_.data(), 0, x_.size());
    for (std::size_t i = 0; i < states_.size(); ++i) {
      states_[i] = {stream.device(), operations_[i].needs().state_bytes, stream, inside};
    }
  }

  /// It never waits for its temporaries: they are freed in stream order.
  void sweep(const pl::Stream& stream) {
    const auto run = [&](std::size_t which, const math::Arguments& arguments) {
      operations_[which].run(stream, arguments, {.state = states_[which]});  // The heap gives the scratch.
    };
    const math::MatrixOperand a{row_offsets_, columns_, values_};
    pl::Array<double> residual{stream.device(), x_.size(), stream, {.label = "residual"}};
    stream.copy(residual.data(), b_.data(), vector_bytes());
    run(multiply, {.alpha = -1, .a = a, .x = x_, .beta = 1, .y = residual});
    pl::Array<double> halfway{stream.device(), x_.size(), stream, {.label = "halfway"}};
    run(forward, {.a = a, .x = residual, .y = halfway});
    residual.reset();
    pl::Array<double> correction{stream.device(), x_.size(), stream, {.label = "correction"}};
    run(backward, {.alpha = diagonal, .a = a, .x = halfway, .y = correction});
    run(add, {.x = correction, .y = x_});
  }

  [[nodiscard]] bool is_solved() const { return is_known_solution(x_); }

 private:
  static constexpr std::size_t multiply = 0, forward = 1, backward = 2, add = 3;
  [[nodiscard]] std::size_t vector_bytes() const { return host_.rows() * sizeof(double); }

  Csr<double> host_;
  std::vector<double> host_b_;
  std::array<math::Operation, 4> operations_;
  std::array<pl::Array<std::byte>, 4> states_;
  pl::Array<int> row_offsets_, columns_;
  pl::Array<double> values_, b_, x_;
};

}  // namespace

int main(int argc, char** argv) try {
  const int longest = size_from(argc, argv, 64, 256);
  const pl::Device device = device_from(argc, argv);

  std::vector<Subdomain> subdomains;
  std::size_t lasting_bytes = 0;
  std::size_t temporary_bytes = 0;
  std::mt19937 random{1};
  std::uniform_int_distribution side{2, longest};
  while (subdomains.size() < subdomain_count) {
    const int width = side(random);
    const Subdomain& added = subdomains.emplace_back(device, width, side(random));
    lasting_bytes += added.lasting_bytes();
    temporary_bytes = std::max(temporary_bytes, added.largest_temporary_bytes());
  }

  // What lasts lies in an arena, without gaps. The heap grants a temporary whenever the pages that live
  // blocks touch fit the budget, and at worst each has pages to itself and straddles one more.
  const std::size_t page_bytes = device.info().page_bytes;
  const std::size_t heap_bytes = thread_count * 3 * (round_up(temporary_bytes, page_bytes) + page_bytes);
  const std::size_t vendor_bytes = device.statistics().held_bytes;
  const std::size_t budget_bytes = round_up(lasting_bytes, page_bytes) + heap_bytes + vendor_bytes;
  std::cout << "the subdomains need " << pl::format_size(lasting_bytes) << ", their temporaries at most "
            << pl::format_size(heap_bytes) << ", and vendors' libraries " << pl::format_size(vendor_bytes)
            << '\n';
  device.set_budget(budget_bytes);

  const pl::Arena arena = device.reserve(lasting_bytes);
  const pl::Stream first = device.make_stream();
  for (Subdomain& subdomain : subdomains) subdomain.place(first, arena);
  first.synchronize();

  std::array<std::future<void>, thread_count> threads;
  for (std::size_t thread = 0; thread < thread_count; ++thread) {
    threads[thread] = std::async(std::launch::async, [&, thread] {
      const pl::Stream stream = device.make_stream();
      for (int round = 0; round < 4; ++round) {
        for (std::size_t i = thread; i < subdomain_count; i += thread_count) subdomains[i].sweep(stream);
      }
      stream.synchronize();
    });
  }
  for (auto& thread : threads) thread.get();
  return verdict(device, budget_bytes, std::ranges::all_of(subdomains, &Subdomain::is_solved));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
