// What the machine offers the tests: a GPU, and the reference data.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace framering::test {

/// `FRAMERING_REQUIRE_GPU=1`: a test that cannot use the GPU fails instead of skipping.
bool gpu_required();

/// A file or folder under `FRAMERING_DATA` (by default `../shared/data`), if it is there.
std::optional<std::filesystem::path> data_path(const std::string& relative);

}  // namespace framering::test

/// Declares `variable` as the path of a reference file, or skips the test.
#define FRAMERING_NEED_DATA(variable, relative)             \
  if (!::framering::test::data_path(relative)) {            \
    GTEST_SKIP() << "FRAMERING_DATA has no " << (relative); \
  }                                                         \
  const std::filesystem::path variable = *::framering::test::data_path(relative)
