// This process and others: the environment that libraries read at load, descriptor limits, and exits.
#pragma once

#include <filesystem>

#include "ipc/wire/system.hpp"

namespace framering::service {

/// Sets what libgomp and the CUDA driver must find in the environment. libgomp has read it before `main`, so if that
/// part was missing, the program starts again in this same process.
void prepare_environment(char** arguments);
void raise_descriptor_limit();

/// A descriptor that becomes readable when the process has exited. Empty, with `errno` set, if there is none to have.
Fd watch_process(pid_t pid);

/// Makes this the only daemon of its socket, and waits until the one before has wholly exited: its transfers may
/// outlive its descriptors. Throws if another is still serving.
class Succession {
 public:
  Succession(const std::filesystem::path& lock_file, const std::string& socket);
  /// Call it once the device is ready; the predecessor leaves meanwhile.
  void await_predecessor();

 private:
  Fd lock_;
  Fd predecessor_;
};

}  // namespace framering::service
