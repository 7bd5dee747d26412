#include "ipc/python/native/arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

#include <framering/text.hpp>

namespace framering::python {
namespace {

/// Below this, a copy takes less time than handing the GIL to another thread and getting it back.
constexpr std::size_t copy_without_gil_bytes = std::size_t{512} << 10U;

/// In the order of `DType`.
constexpr std::array<int, dtype_names.size()> type_numbers{NPY_UINT8,   NPY_INT8,    NPY_UINT16,    NPY_INT16,
                                                           NPY_UINT32,  NPY_INT32,   NPY_UINT64,    NPY_INT64,
                                                           NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

using Owner = std::shared_ptr<const void>;

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

bool is_dense(nb::handle object) {
  return PyArray_Check(object.ptr()) && PyArray_IS_C_CONTIGUOUS(as_array(object)) &&
         PyArray_ISNOTSWAPPED(as_array(object));
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() != 0) {
    throw nb::python_error();
  }
}

nb::object view_of(const framering_array& port, const void* buffer, Owner owner, Access access) {
  nb::capsule base(new Owner(std::move(owner)), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  nb::object view = nb::steal(PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(type_numbers.at(port.dtype)),
                                                   static_cast<int>(port.rank), port.shape,
                                                   (port.flags & FRAMERING_HAS_STRIDES) != 0 ? port.strides : nullptr,
                                                   static_cast<char*>(const_cast<void*>(buffer)) + port.offset,
                                                   access == Access::write ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!view.is_valid() || PyArray_SetBaseObject(as_array(view), base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return view;
}

bool copy_if_alike(nb::handle frame, std::byte* buffer, const framering_array& port) {
  PyArrayObject* array = as_array(frame);
  if ((port.flags & FRAMERING_HAS_STRIDES) != 0 || !is_dense(frame) ||
      PyArray_TYPE(array) != type_numbers.at(port.dtype) ||
      !std::ranges::equal(std::span(PyArray_DIMS(array), PyArray_NDIM(array)), std::span(port.shape, port.rank))) {
    return false;
  }
  const void* data = PyArray_DATA(array);
  const std::size_t bytes = static_cast<std::size_t>(PyArray_NBYTES(array));
  std::optional<WithoutGil> unlocked;
  if (bytes >= copy_without_gil_bytes) {
    unlocked.emplace();
  }
  std::memcpy(buffer + port.offset, data, bytes);
  return true;
}

DType to_dtype(nb::handle dtype) {
  const std::string name = nb::str(dtype).c_str();
  if (const std::optional<DType> known = parse_dtype(name)) {
    return *known;
  }
  throw Error(Code::dtype, "the dtype is ", quote(name), "; it must be ", list_of(dtype_names));
}

Dense::Dense(nb::handle values) : array(nb::borrow(values)), frame{to_dtype(values.attr("dtype"))} {
  if (!is_dense(values)) {
    throw Error(Code::misuse, "a resource's values must be a NumPy array in C order");
  }
  const npy_intp* extents = PyArray_DIMS(as_array(values));
  frame.shape = Shape(extents, extents + PyArray_NDIM(as_array(values)));
  data = PyArray_DATA(as_array(values));
}

}  // namespace framering::python
