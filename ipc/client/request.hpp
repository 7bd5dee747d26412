// A producer's options, as the protocol's `open` request.
#pragma once

#include <cstring>

#include "ipc/client/resources.hpp"
#include "ipc/wire/message.hpp"

namespace framering::client {

/// A copy of a caller's struct, whatever version of the header it was built with. Fields that it lacks are zero.
template <typename Struct>
Struct read_sized(const void* given, const char* what) {
  std::uint32_t size = 0;
  if (given != nullptr) {
    std::memcpy(&size, given, sizeof size);
  }
  constexpr std::uint32_t largest_plausible = 4096;
  if (size < 2 * sizeof size || size > largest_plausible) {
    throw Error(Code::misuse, what, " is NULL or its size is not set; set size = sizeof");
  }
  const auto* bytes = static_cast<const char*>(given);
  if (size > sizeof(Struct) && std::any_of(bytes + sizeof(Struct), bytes + size, [](char byte) { return byte != 0; })) {
    throw Error(Code::version, what, " uses fields that libframering " FRAMERING_RELEASE " lacks; upgrade it");
  }
  Struct copy{};
  std::memcpy(&copy, given, std::min<std::size_t>(size, sizeof copy));
  return copy;
}

/// Checks the options and copies the resources.
wire::Json make_open_request(const char* pipeline, const framering_options& options, Resources& resources);

}  // namespace framering::client
