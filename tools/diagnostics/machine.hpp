// What `doctor` finds out about the machine, and what it makes of that.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace framering::cli {

struct Link {
  int width = 0;
  int most_width = 0;
  int generation = 0;
  int most_generation = 0;
};

struct Card {
  std::string name;
  std::string uuid;
  /// 90 for sm_90.
  int architecture = 0;
  std::optional<Link> link{};
};

struct DaemonFacts {
  std::string version;
  /// Empty if it is healthy.
  std::string problem;
  std::string backend;
  std::string device;
  std::string device_uuid;
  bool is_debug_build = false;
  std::vector<std::string> refused{};
  std::vector<std::string> throttling{};
};

struct Machine {
  /// Fills in the driver, the device nodes and the cards. `root` is the file system to examine.
  void examine(const std::filesystem::path& root = "/", const char* library = "libcuda.so.1");

  /// NVIDIA display or 3D controllers on the PCI bus.
  int cards_on_bus = 0;
  /// The versions of the driver's two halves, such as "580.65.06"; empty if absent or unknown.
  std::string kernel_module;
  std::string driver_library;
  /// The newest CUDA that the driver runs: 13000 for 13.0, and 0 without a driver.
  int driver_cuda = 0;
  int driver_error = 0;
  /// Each device node that cannot be opened, with `errno`.
  std::vector<std::pair<std::string, int>> closed_nodes;
  std::vector<Card> cards;

  /// What the daemon was built with: 0 without CUDA, and CMake's list of architectures, such as "75-real,90".
  int built_cuda = 0;
  std::string built_architectures;

  std::string command_version;
  std::string library_version;
  std::optional<DaemonFacts> daemon;
  std::string why_no_daemon;
};

struct Check {
  enum class Outcome { ok, skipped, warning, failed };

  std::string name;
  Outcome outcome = Outcome::ok;
  std::string finding;
  /// For every warning and failure.
  std::string remedy{};
};

std::vector<Check> check_gpu(const Machine& machine);
/// The socket and its group, as this process meets them.
std::vector<Check> check_socket(const std::string& path);
std::vector<Check> check_daemon(const Machine& machine);

}  // namespace framering::cli
