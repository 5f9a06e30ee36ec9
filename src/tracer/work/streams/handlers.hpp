#pragma once

#include "tracer/work/streams/tracker.hpp"

namespace plimsoll::tracer {

/// Handlers for the shapes that functions have in both CUDA and HIP. Their template parameters are the types
/// of the arguments that do not matter.
template <Tracker& (*Get)()>
struct Handlers {
  template <Event::Object Kind, class... Rest>
  static Status create(const Next& next, cu::Handle* made, Rest... /*rest*/) {
    return Get().create(next, Kind, made);
  }
  template <Event::Object Kind, class... Rest>
  static Status create_without_context(const Next& next, cu::Handle* made, Rest... /*rest*/) {
    return Get().create(next, Kind, made, Tracker::Owner::process);
  }
  template <class... Rest>
  static Status create_stream(const Next& next, cu::Handle* made, unsigned flags, Rest... /*rest*/) {
    return Get().create_stream(next, made, flags);
  }
  template <Event::Object Kind>
  static Status destroy(const Next& next, cu::Handle handle) {
    return Get().destroy(next, Kind, handle);
  }

  template <const char* (*NameOf)(const void*), class... Rest>
  static Status launch(const Next& next, cu::Handle kernel, unsigned /*grid_x*/, unsigned /*grid_y*/,
                       unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                       unsigned /*shared_bytes*/, cu::Handle stream, Rest... /*rest*/) {
    return Get().launch(next, stream, kernel, NameOf);
  }
  template <class... Rest>
  static Status stream_first(const Next& next, cu::Handle stream, Rest... /*rest*/) {
    return Get().submit_named(next, stream);
  }

  /// The two forms of a command, which differ by a stream as the last argument.
  template <class... Parameters>
  struct Command {
    static Status plain(const Next& next, Parameters... /*arguments*/) {
      return Get().submit_named(next, nullptr);
    }
    static Status async(const Next& next, Parameters... /*arguments*/, cu::Handle stream) {
      return Get().submit_named(next, stream);
    }
  };

  /// These are the two forms of a copy, whose Event `Describe` makes from its arguments.
  template <auto Describe, class = decltype(Describe)>
  struct Copy;
  template <auto Describe, class... Parameters>
  struct Copy<Describe, Event (*)(Parameters...)> {
    static Status plain(const Next& next, Parameters... arguments) {
      return Get().submit(
          next, nullptr, [&] { return Describe(arguments...); }, Tracker::Waits::if_host_copy);
    }
    static Status async(const Next& next, Parameters... arguments, cu::Handle stream) {
      return Get().submit(next, stream, [&] { return Describe(arguments...); });
    }
  };

  template <class... Rest>
  static Status record_event(const Next& next, cu::Handle event, cu::Handle stream, Rest... /*rest*/) {
    return Get().record_event(next, event, stream);
  }
  static Status order_after(const Next& next, cu::Handle stream, cu::Handle event, unsigned /*flags*/) {
    return Get().order_after(next, stream, event);
  }
  static Status wait_for_stream(const Next& next, cu::Handle stream) {
    return Get().wait_for_stream(next, stream);
  }
  static Status wait_for_event(const Next& next, cu::Handle event) {
    return Get().wait_for_event(next, event);
  }
  static Status wait_for_context(const Next& next) { return Get().wait_for_context(next, nullptr); }

  template <class... Rest>
  static Status begin_capture(const Next& next, cu::Handle stream, Rest... /*rest*/) {
    return Get().begin_capture(next, stream);
  }
  static Status end_capture(const Next& next, cu::Handle stream, cu::Handle* graph) {
    return Get().end_capture(next, stream, graph);
  }
};

}  // namespace plimsoll::tracer
