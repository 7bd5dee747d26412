#include "tests/support/environment.hpp"

#include <cstdlib>

namespace framering::test {

bool gpu_required() {
  const char* value = std::getenv("FRAMERING_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

std::optional<std::filesystem::path> data_path(const std::string& relative) {
  const char* folder = std::getenv("FRAMERING_DATA");
  const auto path = std::filesystem::absolute(folder != nullptr ? folder : "../shared/data") / relative;
  return std::filesystem::exists(path) ? std::optional(path) : std::nullopt;
}

}  // namespace framering::test
