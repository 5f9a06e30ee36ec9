#include "common/process.hpp"
#include "library/driver/opencl/opencl_rig.hpp"

namespace plimsoll::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

/// Runs the command on a copy of the folder of runtimes that this process sees.
class OpenClListing : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (IsSkipped()) return;
    const char* folder = std::getenv("OCL_ICD_VENDORS");
    std::filesystem::copy(folder != nullptr ? folder : "/etc/OpenCL/vendors", vendors_.path(""));
  }

  Finished devices(std::vector<std::string> environment = {}) const {
    environment.insert(environment.begin(),
                       {"PLIMSOLL_DRIVERS=opencl", "OCL_ICD_VENDORS=" + vendors_.path("")});
    return run_program({COMMAND_PATH, "devices"}, environment);
  }

  Scratch vendors_;
};

TEST_P(OpenClListing, WhatIsBrokenCostsOnlyItselfAndSaysWhy) {
  std::ignore = vendors_.write("blank.icd", "\n");
  std::ignore = vendors_.write("gone.icd", vendors_.path("libgone.so") + "\n");
  std::ignore = vendors_.write("other.icd", "libm.so.6\n");
  std::ignore = vendors_.write("faulty.icd", FAULTY_RUNTIME_PATH "\n");
  const Finished finished = devices({"PLIMSOLL_OPENCL_MEMORY="});
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out, AllOf(HasSubstr(driver_->info().product), HasSubstr("host:0")));
  for (const char* line :
       {"blank.icd [^\n]*names no library", "gone.icd [^\n]*does not load [^\n]*No such file",
        "other.icd [^\n]*is not an OpenCL runtime", "Empty. has no device",
        "Failing. is left out: clGetDeviceIDs failed with CL_OUT_OF_RESOURCES", "Busy[^\n]*not available",
        "Mute[^\n]*clGetDeviceInfo failed", "Old[^\n]*1.2 is needed"}) {
    EXPECT_THAT(finished.out, ContainsRegex(std::string{"opencl +unavailable: [^\n]*"} + line));
  }
  // By name, its platform would come last.
  EXPECT_THAT(finished.out, HasSubstr(driver_->info().is_gpu ? "Sound (Zoo)" : "opencl:0 Sound (Zoo)"));
}

TEST_P(OpenClListing, AutoFailsOnlyWhereAGpuMayHaveBeenLost) {
  const auto opened = [](const std::string& library) {
    const Scratch folder;
    std::ignore = folder.write("one.icd", library + "\n");
    const Finished finished = run_program(
        {TEST_PROGRAM_PATH, "print_device"},
        {"PLIMSOLL_DRIVERS=opencl", "PLIMSOLL_OPENCL_MEMORY=", "OCL_ICD_VENDORS=" + folder.path("")});
    return finished.out + finished.err;
  };
  EXPECT_THAT(opened(FAULTY_RUNTIME_PATH), ContainsRegex("does not work: .*Busy.*not available"));
  EXPECT_THAT(opened(vendors_.write("libnvidia-opencl.so.1", "damaged")),
              ContainsRegex("does not work: .*does not load"));
  EXPECT_THAT(opened(vendors_.path("libamdocl64.so")), testing::StartsWith("host:0"));
  EXPECT_THAT(opened(vendors_.write("libpocl.so", "damaged")), testing::StartsWith("host:0"));
}

TEST_P(OpenClListing, AMissingLoaderOrRuntimeLeavesTheHost) {
  const Scratch folder;
  EXPECT_THAT(devices({"OCL_ICD_VENDORS=" + folder.path("")}).out,
              AllOf(HasSubstr("host:0"), HasSubstr("no platform is installed")));
  std::ignore = folder.write("libOpenCL.so.1", "not a library");
  EXPECT_THAT(devices({"LD_LIBRARY_PATH=" + folder.path("")}).out,
              AllOf(HasSubstr("host:0"), HasSubstr("no OpenCL loader was found")));
}

TEST_P(OpenClListing, AForcedModelMustExistAndBeOffered) {
  const Finished mistyped = devices({"PLIMSOLL_OPENCL_MEMORY=svm"});
  EXPECT_NE(mistyped.status, 0);
  EXPECT_THAT(mistyped.err, AllOf(HasSubstr("PLIMSOLL_OPENCL_MEMORY"), HasSubstr("coarse_svm")));

  const Scratch folder;
  std::ignore = folder.write("faulty.icd", FAULTY_RUNTIME_PATH "\n");
  const Finished lacking = devices({"PLIMSOLL_OPENCL_MEMORY=USM", "OCL_ICD_VENDORS=" + folder.path("")});
  EXPECT_EQ(lacking.status, 0);
  EXPECT_THAT(lacking.out, ContainsRegex("opencl:0 unavailable: .*asks for Intel USM, which .Sound. lacks"));
}

PLIMSOLL_RUN_ON(OpenClListing, opencl_rigs);

}  // namespace
}  // namespace plimsoll::test
