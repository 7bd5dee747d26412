// NumPy's arrays. Only arrays.cpp sees its C interface.
#pragma once

#include "ipc/python/native/interpreter.hpp"

namespace framering::python {

/// Call once, before the rest.
void import_numpy();

enum class Access { read, write };

/// A view of `buffer` with the port's dtype, shape, strides and offset. `owner` lives as long as any view of it does.
nb::object view_of(const framering_array& port, const void* buffer, std::shared_ptr<const void> owner, Access access);

/// Copies the frame into a buffer of the port, if it is a NumPy array that is laid out just as the buffer is.
bool copy_if_alike(nb::handle frame, std::byte* buffer, const framering_array& port);

DType to_dtype(nb::handle dtype);

/// A NumPy array in C order, kept alive.
struct Dense {
  explicit Dense(nb::handle values);

  nb::object array;
  Frame frame;
  const void* data;
};

}  // namespace framering::python
