#pragma once

#include "library/math/rows.hpp"

// The check of a run's data, as every back end runs it in the run's own stream. It is C++17, for nvcc.
//
// A scan before the operation's kernels leaves a ScanResult in the device's memory. Those kernels return at
// once if it is not clean, so they never follow a bad index. A conclusion after them tells the host.

namespace plimsoll::detail {

/// It starts as zeros.
struct ScanResult {
  /// The complement of the first row that has a flaw, so that atomic maxima find that row.
  std::uint32_t flaw;
  /// A sum of hashes of the patterns, less the sum that was expected.
  std::uint32_t fingerprint;
};

/// Whether a kernel must return at once. A run that is not checked has no scan result.
PLIMSOLL_ANYWHERE inline bool is_stopped(const ScanResult* scan_result) {
  return scan_result != nullptr && (scan_result->flaw | scan_result->fingerprint) != 0;
}

struct Flaw {
  enum class What : std::uint8_t {
    none,
    first_offset,
    offset,
    last_offset,
    column,
    /// It is never reported as an error: see PassSlot::unsorted.
    order,
    repeated_diagonal,
    no_diagonal,
    zero_diagonal,
    pivot,
    /// The pattern is not the one that was counted.
    fingerprint,
    /// The data was written while it was checked.
    vanished,
  };
  What what = What::none;
  std::int64_t row = 0;
  std::int64_t place = 0;
  std::int64_t value = 0;
  /// What the value was compared with.
  std::int64_t least = 0;
  std::int64_t most = 0;
  bool is_in_b = false;
  bool is_by_columns = false;
  math::Kind kind = math::Kind::gemm;
};

/// In host memory, for the runs of one stream. The device fills it only while it is empty.
struct ErrorSlot {
  std::uint64_t is_full;
  Flaw flaw;
};

/// An operand of spgemm or spadd whose indices do not ascend.
enum class Unsorted : std::uint8_t { neither, a, b };

/// In host memory, for one operation: the last of its checks that found nothing.
struct PassSlot {
  std::uint64_t check_number;
  std::uint32_t fingerprint;
  /// Only a check that the host waits for asks for the order. One that finds this has not passed.
  Unsorted unsorted;
};

/// A sparse matrix counts as the CSR that its arrays are, and a dense one as row-major.
struct CheckedMatrix {
  /// A dense matrix has only values.
  MatrixArrays arrays{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  /// Of a dense matrix: the elements from one entry of the diagonal to the next.
  std::int64_t diagonal_step = 0;
  bool has_wide_indices = false;
  /// These two exclude each other.
  bool must_ascend = false;
  bool needs_diagonal = false;
  /// For messages.
  bool is_by_columns = false;
};

/// The output of a run, as lines of 32-bit words.
struct OutputWords {
  std::uint32_t* first = nullptr;
  std::int64_t lines = 0;
  std::int64_t line_words = 0;
  std::int64_t line_step = 0;
};

enum class Fingerprinting : std::uint8_t { none, take, compare };

struct Check {
  math::Kind kind = math::Kind::gemm;
  /// The words of one real number, and of one scalar.
  int real_words = 1;
  int scalar_words = 1;
  CheckedMatrix a{};
  /// It has rows only in spgemm and spadd.
  CheckedMatrix b{};
  const std::int64_t* pivots = nullptr;
  Fingerprinting fingerprinting = Fingerprinting::none;
  std::uint32_t expected_fingerprint = 0;
  ScanResult* scan_result = nullptr;

  // For the conclusion.
  OutputWords output{};
  ErrorSlot* error_slot = nullptr;
  /// Null if nobody asks whether it passed.
  PassSlot* pass_slot = nullptr;
  std::uint64_t check_number = 0;

  [[nodiscard]] std::int64_t work() const { return a.rows + a.nonzeros + b.rows + b.nonzeros; }
};

/// One of the threads of a scan or a conclusion.
struct CheckWorker {
  std::int64_t index = 0;
  std::int64_t count = 1;
  /// The neighbours that share a row. It divides `count`.
  int lanes = 1;
  /// A processor's threads take long runs, and a GPU's interleave.
  bool takes_runs = true;

  struct Share {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t step;
  };
  [[nodiscard]] PLIMSOLL_ANYWHERE Share share_of(std::int64_t size, int sharers = 1) const {
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): only the host's stubs of SYCL give empty groups.
    if (!takes_runs) return {index / sharers, size, count / sharers};
    const std::int64_t run = (size + count - 1) / count;
    return {index * run, (index + 1) * run < size ? (index + 1) * run : size, 1};
  }
};

namespace checking {

/// It looks at bits, so that it serves a device without doubles.
PLIMSOLL_ANYWHERE inline bool is_zero_at(const Check& check, const void* values, std::int64_t place) {
  const std::uint32_t* words = static_cast<const std::uint32_t*>(values) + (place * check.scalar_words);
  for (int word = 0; word < check.scalar_words; ++word) {
    const bool has_sign = ((word + 1) & (check.real_words - 1)) == 0;
    if ((has_sign ? words[word] << 1U : words[word]) != 0) return false;
  }
  return true;
}

template <class I>
PLIMSOLL_ANYWHERE Flaw offset_flaw(const CheckedMatrix& m, std::int64_t row) {
  const I* offsets = static_cast<const I*>(m.arrays.row_offsets);
  const std::int64_t begin = offsets[row];
  const std::int64_t end = offsets[row + 1];
  const std::int64_t base = m.arrays.base;
  const std::int64_t last = base + m.nonzeros;
  if (row == 0 && begin != base) return {Flaw::What::first_offset, row, 0, begin, base};
  // A beginning below the base is an earlier row's flaw too, and so is never the one that is told.
  if (begin < base || end < begin || end > last) return {Flaw::What::offset, row, row + 1, end, begin, last};
  if (row + 1 == m.rows && end != last) return {Flaw::What::last_offset, row, 0, end, base, m.nonzeros};
  return {};
}

template <class I>
PLIMSOLL_ANYWHERE bool is_outside(I column, const CheckedMatrix& m) {
  using Unsigned = std::make_unsigned_t<I>;
  return static_cast<Unsigned>(column) - static_cast<Unsigned>(m.arrays.base) >=
         static_cast<Unsigned>(m.columns);
}

/// For a row with sound offsets.
template <class I>
PLIMSOLL_ANYWHERE Flaw::What diagonal_flaw(const Check& check, const CheckedMatrix& m, std::int64_t row) {
  const auto csr = csr_of<void, I>(m.arrays);
  const auto wanted = static_cast<I>(row + csr.base);
  const std::int64_t begin = csr.row_offsets[row];
  const std::int64_t end = csr.row_offsets[row + 1];
  I count = 0;
  for (std::int64_t place = begin; place < end; ++place) count += csr.columns[place] == wanted ? 1 : 0;
  if (count != 1) return count == 0 ? Flaw::What::no_diagonal : Flaw::What::repeated_diagonal;
  std::int64_t found = csr.columns[end - 1] == wanted ? end - 1 : begin;
  while (csr.columns[found] != wanted && found + 1 < end) ++found;
  return is_zero_at(check, m.arrays.values, found - csr.base) ? Flaw::What::zero_diagonal : Flaw::What::none;
}

/// Some of a row's entries, counted from its first.
struct RowPart {
  std::int64_t first = 0;
  std::int64_t count = INT64_MAX;
  std::int64_t step = 1;
};

/// The first flaw in a part of a row. It reads nothing outside the arrays, whatever they hold.
template <class I>
PLIMSOLL_ANYWHERE Flaw row_flaw(const Check& check, const CheckedMatrix& m, std::int64_t row, RowPart part) {
  const Flaw of_offsets = offset_flaw<I>(m, row);
  if (of_offsets.what != Flaw::What::none) return of_offsets;
  const auto csr = csr_of<void, I>(m.arrays);
  const I begin = csr.row_offsets[row];
  const I end = csr.row_offsets[row + 1];
  const std::int64_t first = begin + part.first;
  for (std::int64_t place = first; place < end && place - first < part.count; place += part.step) {
    const I column = csr.columns[place];
    if (is_outside(column, m))
      return {Flaw::What::column, row, place - csr.base, column, csr.base, m.columns};
    if (m.must_ascend && place != begin && column <= csr.columns[place - 1]) return {Flaw::What::order, row};
  }
  return {m.needs_diagonal ? diagonal_flaw<I>(check, m, row) : Flaw::What::none, row, 0, 0, 0, m.rows};
}

PLIMSOLL_ANYWHERE inline Flaw dense_flaw(const Check& check, std::int64_t row) {
  const CheckedMatrix& m = check.a;
  if (check.pivots != nullptr && (check.pivots[row] < 1 || check.pivots[row] > m.rows)) {
    return {Flaw::What::pivot, row, row, check.pivots[row], 1, m.rows};
  }
  if (m.needs_diagonal && is_zero_at(check, m.arrays.values, row * m.diagonal_step)) {
    return {Flaw::What::zero_diagonal, row, 0, 0, 0, m.rows};
  }
  return {};
}

PLIMSOLL_ANYWHERE inline Flaw flaw_in(const Check& check, const CheckedMatrix& m, std::int64_t row) {
  if (row >= m.rows) return {};
  if (m.arrays.row_offsets == nullptr) return dense_flaw(check, row);
  return m.has_wide_indices ? row_flaw<std::int64_t>(check, m, row, {})
                            : row_flaw<std::int32_t>(check, m, row, {});
}

/// Rows beyond 32 bits count as the last that fits, from where the conclusion walks on.
PLIMSOLL_ANYWHERE inline void note_flaw(ScanResult& found, std::int64_t row) {
  const std::uint32_t flaw = row < 0xFFFFFFFF ? ~static_cast<std::uint32_t>(row) : 1;
  if (flaw > found.flaw) found.flaw = flaw;
}

/// Calls `visit` for each place of a share. Compilers turn its loop of fixed length into vector instructions.
template <class Visit>
PLIMSOLL_ANYWHERE void for_places(CheckWorker::Share share, Visit visit) {
  constexpr std::int64_t block = 64;
  std::int64_t place = share.begin;
  for (; share.step == 1 && place + block <= share.end; place += block) {
    for (std::int64_t i = 0; i < block; ++i) visit(place + i);
  }
  for (; place < share.end; place += share.step) visit(place);
}

/// Each place has an odd weight, so any one index that changes also changes the sum.
template <class I>
PLIMSOLL_ANYWHERE std::uint32_t hash_of(const I* indices, CheckWorker::Share share, std::uint32_t salt) {
  std::uint32_t sum = 0;
  constexpr std::uint32_t golden = 0x9E3779B1U;
  const std::uint32_t stride = static_cast<std::uint32_t>(share.step) * 4 * golden;
  std::uint32_t spread = ((static_cast<std::uint32_t>(share.begin) * 4) + salt) * golden;
  for_places(share, [&](std::int64_t place) {
    sum += static_cast<std::uint32_t>(indices[place]) * ((spread ^ (spread >> 15U)) | 1U);
    spread += stride;
  });
  return sum;
}

/// A sum of hashes of the places where a dense matrix is not zero. Teams take windows of its rows.
PLIMSOLL_ANYWHERE inline std::uint32_t hash_of_nonzeros(const Check& check, const CheckWorker& worker) {
  constexpr std::int64_t window = 1024;
  constexpr std::uint64_t golden = 0x9E3779B97F4A7C15U;
  const CheckedMatrix& m = check.a;
  const std::int64_t per_row = (m.columns + window - 1) / window;
  const CheckWorker::Share windows = worker.share_of(m.rows * per_row, worker.lanes);
  std::uint32_t sum = 0;
  for (std::int64_t index = windows.begin; index < windows.end; index += windows.step) {
    const std::int64_t start = index / per_row * (m.diagonal_step - 1);
    const std::int64_t first = index % per_row * window;
    const std::int64_t end = start + (first + window < m.columns ? first + window : m.columns);
    for (std::int64_t place = start + first + (worker.index % worker.lanes); place < end;
         place += worker.lanes) {
      if (is_zero_at(check, m.arrays.values, place)) continue;
      const std::uint64_t spread = static_cast<std::uint64_t>(place + 1) * golden;
      sum += static_cast<std::uint32_t>(((spread ^ (spread >> 32U)) * golden) >> 32U) | 1U;
    }
  }
  return sum;
}

/// Whether no row from `first` up to `last` has a flaw. On a processor flat passes are far faster than rows.
template <class I>
PLIMSOLL_ANYWHERE bool are_rows_sound(const Check& check, const CheckedMatrix& m, std::int64_t first,
                                      std::int64_t last) {
  const I* offsets = static_cast<const I*>(m.arrays.row_offsets);
  const I* columns = csr_of<void, I>(m.arrays).columns;
  I faults = 0;
  for_places({first, last, 1}, [&](std::int64_t row) { faults |= offsets[row + 1] < offsets[row] ? 1 : 0; });
  if (faults != 0 || offset_flaw<I>(m, first).what != Flaw::What::none ||
      offset_flaw<I>(m, last - 1).what != Flaw::What::none) {
    return false;
  }
  const I begin = offsets[first];
  const I end = offsets[last];
  // NOLINTBEGIN(clang-analyzer-core.NullDereference): without columns, sound offsets give only empty rows.
  for_places({begin, end, 1}, [&](std::int64_t place) { faults |= is_outside(columns[place], m) ? 1 : 0; });
  for (std::int64_t row = first; m.needs_diagonal && row < last; ++row)
    faults |= diagonal_flaw<I>(check, m, row) != Flaw::What::none ? 1 : 0;
  if (faults != 0 || !m.must_ascend) return faults == 0;

  // A column may fail to ascend only where a row begins.
  I descents = 0;
  for_places({std::int64_t{begin} + 1, end, 1},
             [&](std::int64_t place) { descents += columns[place] <= columns[place - 1] ? 1 : 0; });
  for (std::int64_t row = first + 1; row < last; ++row) {
    const I start = offsets[row];
    if (start != begin && start != offsets[row + 1]) descents -= columns[start] <= columns[start - 1] ? 1 : 0;
  }
  // NOLINTEND(clang-analyzer-core.NullDereference)
  return descents == 0;
}

template <class I>
PLIMSOLL_ANYWHERE void scan_rows(const Check& check, const CheckedMatrix& m, CheckWorker::Share rows,
                                 RowPart part, ScanResult& found) {
  for (std::int64_t row = rows.begin; row < rows.end; row += rows.step) {
    if (row_flaw<I>(check, m, row, part).what != Flaw::What::none) note_flaw(found, row);
  }
}

/// The place is counted from zero. If the offsets are not sound, it is some row.
template <class I>
PLIMSOLL_ANYWHERE std::int64_t row_of(const CheckedMatrix& m, std::int64_t place) {
  const I* ends = static_cast<const I*>(m.arrays.row_offsets) + 1;
  return find_column(ends, I{0}, static_cast<I>(m.rows - 1), static_cast<I>(place + m.arrays.base + 1));
}

/// Cuts the columns into windows, and scans those that begin in a row and reach past its `head` entries.
template <class I>
PLIMSOLL_ANYWHERE void scan_tails(const Check& check, const CheckedMatrix& m, std::int64_t head,
                                  const CheckWorker& worker, ScanResult& found) {
  constexpr std::int64_t window = 64;
  const CheckWorker::Share windows = worker.share_of((m.nonzeros + window - 1) / window);
  for (std::int64_t index = windows.begin; index < windows.end; index += windows.step) {
    const std::int64_t row = row_of<I>(m, index * window);
    const std::int64_t stored = static_cast<const I*>(m.arrays.row_offsets)[row];
    if (stored < m.arrays.base) continue;
    const std::int64_t begin = stored - m.arrays.base;
    if (((index + 1) * window) - begin > head)
      scan_rows<I>(check, m, {row, row + 1, 1}, {(index * window) - begin, window}, found);
  }
}

/// Where the order does not matter, a GPU's threads share the columns evenly, however long the rows are.
template <class I>
PLIMSOLL_ANYWHERE void scan_flat(const Check& check, const CheckedMatrix& m, const CheckWorker& worker,
                                 ScanResult& found) {
  const I* columns = static_cast<const I*>(m.arrays.columns);
  for_places(worker.share_of(m.rows), [&](std::int64_t row) {
    if (offset_flaw<I>(m, row).what != Flaw::What::none ||
        (m.needs_diagonal && diagonal_flaw<I>(check, m, row) != Flaw::What::none)) {
      note_flaw(found, row);
    }
  });
  std::int64_t first_bad = m.nonzeros;
  for_places(worker.share_of(m.nonzeros), [&](std::int64_t place) {
    first_bad = is_outside(columns[place], m) && place < first_bad ? place : first_bad;
  });
  if (first_bad != m.nonzeros) note_flaw(found, row_of<I>(m, first_bad));
}

template <class I>
PLIMSOLL_ANYWHERE void scan_sparse(const Check& check, const CheckedMatrix& m, std::uint32_t salt,
                                   const CheckWorker& worker, ScanResult& found) {
  if (m.rows == 0) return;
  const CheckWorker::Share rows = worker.share_of(m.rows, worker.lanes);
  if (worker.takes_runs) {
    // So many rows stay in the cache for all passes.
    constexpr std::int64_t most_rows = 512;
    for (std::int64_t first = rows.begin; first < rows.end && found.flaw == 0; first += most_rows) {
      const std::int64_t last = first + most_rows < rows.end ? first + most_rows : rows.end;
      if (!are_rows_sound<I>(check, m, first, last)) scan_rows<I>(check, m, {first, last, 1}, {}, found);
    }
  } else if (m.must_ascend) {
    // A team takes only the head of a long row, which would otherwise hold the whole scan up.
    const std::int64_t head = std::int64_t{64} * worker.lanes;
    const std::int64_t lane = worker.index % worker.lanes;
    scan_rows<I>(check, m, rows, {lane, head - lane, worker.lanes}, found);
    scan_tails<I>(check, m, head, worker, found);
  } else {
    scan_flat<I>(check, m, worker, found);
  }
  if (check.fingerprinting == Fingerprinting::none) return;
  found.fingerprint +=
      hash_of(static_cast<const I*>(m.arrays.row_offsets), worker.share_of(m.rows + 1), salt) +
      hash_of(static_cast<const I*>(m.arrays.columns), worker.share_of(m.nonzeros), salt + 1);
}

PLIMSOLL_ANYWHERE inline Flaw first_flaw(const Check& check) {
  if (check.scan_result->flaw == 0) return {Flaw::What::fingerprint};
  for (std::int64_t row = ~check.scan_result->flaw; row < check.a.rows || row < check.b.rows; ++row) {
    Flaw flaw = flaw_in(check, check.a, row);
    flaw.is_by_columns = check.a.is_by_columns;
    if (flaw.what != Flaw::What::none) return flaw;
    flaw = flaw_in(check, check.b, row);
    flaw.is_in_b = true;
    flaw.is_by_columns = check.b.is_by_columns;
    if (flaw.what != Flaw::What::none) return flaw;
  }
  return {Flaw::What::vanished};
}

}  // namespace checking

/// What one worker finds. The scan result takes the greatest of the workers' flaws, and the sum of the rest.
PLIMSOLL_ANYWHERE inline ScanResult scan_share(const Check& check, const CheckWorker& worker) {
  ScanResult found{0, worker.index == 0 ? 0U - check.expected_fingerprint : 0U};
  if (check.kind == math::Kind::dense_to_sparse) {
    if (check.fingerprinting != Fingerprinting::none)
      found.fingerprint += checking::hash_of_nonzeros(check, worker);
  } else if (check.a.diagonal_step != 0) {
    const CheckWorker::Share rows = worker.share_of(check.a.rows);
    for (std::int64_t row = rows.begin; row < rows.end; row += rows.step) {
      if (checking::dense_flaw(check, row).what != Flaw::What::none) checking::note_flaw(found, row);
    }
  } else if (check.a.has_wide_indices) {
    checking::scan_sparse<std::int64_t>(check, check.a, 0, worker, found);
    checking::scan_sparse<std::int64_t>(check, check.b, 2, worker, found);
  } else {
    checking::scan_sparse<std::int32_t>(check, check.a, 0, worker, found);
    checking::scan_sparse<std::int32_t>(check, check.b, 2, worker, found);
  }
  return found;
}

/// After a flaw it fills the output with NaN, so that a program that waits in its own way meets no wrong
/// number either. `HostWords` loads with acquire order, and stores with release order, in host memory.
template <class HostWords>
PLIMSOLL_ANYWHERE void conclude_share(const Check& check, const CheckWorker& worker) {
  const bool takes_fingerprint = check.fingerprinting == Fingerprinting::take;
  if (takes_fingerprint ? check.scan_result->flaw == 0 : !is_stopped(check.scan_result)) {
    if (worker.index != 0 || check.pass_slot == nullptr) return;
    if (takes_fingerprint) check.pass_slot->fingerprint = check.scan_result->fingerprint;
    HostWords::store(check.pass_slot->check_number, check.check_number);
    return;
  }
  const OutputWords& output = check.output;
  const CheckWorker::Share words = worker.share_of(output.lines * output.line_words);
  for (std::int64_t word = words.begin; word < words.end; word += words.step) {
    output.first[(word / output.line_words * output.line_step) + (word % output.line_words)] = 0xFFFFFFFF;
  }
  if (worker.index != 0) return;
  const Flaw flaw = checking::first_flaw(check);
  if (flaw.what == Flaw::What::order) {
    check.pass_slot->unsorted = flaw.is_in_b ? Unsorted::b : Unsorted::a;
    return;
  }
  if (HostWords::load(check.error_slot->is_full) != 0) return;
  check.error_slot->flaw = flaw;
  check.error_slot->flaw.kind = check.kind;
  HostWords::store(check.error_slot->is_full, 1);
}

}  // namespace plimsoll::detail
