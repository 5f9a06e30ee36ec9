#pragma once

#include <plimsoll/job.hpp>

#include "common/rig.hpp"

namespace plimsoll::test {

/// A job on a host device of its own, whose arrays the test can touch.
class JobRig : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    device_ = open();
    one_ = device_.make_stream();
    two_ = device_.make_stream();
    job_ = Job{device_};
  }
  void TearDown() override {
    job_ = {};
    one_.synchronize();
    one_ = two_ = {};
    Rig::TearDown();
  }

  static void nothing(JobContext& /*step*/) {}
  static auto is_refused(const std::string& text) { return throws_error(ErrorCode::invalid_argument, text); }

  template <class T>
  void set(const JobArray<T>& array, const std::vector<T>& values) {
    job_.reserve(one_);
    one_.synchronize();
    std::ranges::copy(values, job_.data(array));
  }
  template <class T>
  std::vector<T> get(const JobArray<T>& array) {
    one_.synchronize();
    return {job_.data(array), job_.data(array) + array.size()};
  }

  Device device_;
  Stream one_;
  Stream two_;
  Job job_;
};

}  // namespace plimsoll::test
