// Reads a profile: what limits each kernel and the pipeline as a whole, in plain words.
#pragma once

#include "ipc/wire/message.hpp"

namespace framering::cli {

/// `profile` is the daemon's reply with `backend`, `debug_daemon` and `stream` added. Adds each kernel's and stage's
/// `bytes_per_second`, each kernel's `limit`, and `stream.busy`, `notes`, `limit` and `verdict`.
void judge_profile(wire::Json& profile);

}  // namespace framering::cli
