#pragma once

#include "library/heap/store.hpp"

namespace plimsoll::detail {

/// Which free ranges of others a lane may take.
enum class Reach : std::uint8_t {
  finished,
  /// Also those that have a fence, which the lane's stream is then made to wait for.
  fenced,
};

/// Brings free ranges from other lanes, and parcels, into one lane. Every lane is locked.
class Borrower {
 public:
  /// Without a `stream` to hold back, it can take only what has finished.
  Borrower(Store& store, Lane& lane, NativeStream stream, SizeClass size_class, bool is_polite) noexcept
      : store_{store}, lane_{lane}, stream_{stream}, size_class_{size_class}, is_polite_{is_polite} {}

  /// Takes what belongs to no stream.
  void take_common();
  /// Takes room for the request from the one range that suits it best. False if none has room.
  bool take_one(const Request& request, Reach reach);
  /// Takes every range that could join with others or hold a page. False if there was none.
  bool take_all(Reach reach);

 private:
  [[nodiscard]] bool can_reach(const Lane& lane, const Node& node, Reach reach) const noexcept;
  [[nodiscard]] bool can_reach(const Parcel& parcel, Reach reach) const noexcept;
  void take_parcels_from(std::vector<Parcel>::iterator first);
  /// Makes the stream wait for `marks`, and returns the stamp for the memory that they guarded.
  Epoch order_after(const Marks& marks);

  Store& store_;
  Lane& lane_;
  NativeStream stream_;
  SizeClass size_class_;
  bool is_polite_;
};

}  // namespace plimsoll::detail
