#include "ipc/python/native/interpreter.hpp"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <framering/text.hpp>

namespace framering::python {
namespace {

/// Below this, a copy takes less time than handing the GIL to another thread and getting it back.
constexpr std::size_t copy_without_gil_bytes = std::size_t{512} << 10U;

/// Looked up once, at import, and never released: they must not be touched after the interpreter has gone.
struct NumPy {
  NumPy() {
    const nb::module_ numpy = nb::module_::import_("numpy");
    ndarray = nb::getattr(numpy, "ndarray").release();
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      dtypes[i] = numpy.attr("dtype")(dtype_names[i]).release();
    }
  }

  nb::handle ndarray;
  nb::handle dtype_key = PyUnicode_InternFromString("dtype");
  std::array<nb::handle, dtype_names.size()> dtypes;
};

const NumPy& numpy() {
  static const NumPy instance;
  return instance;
}

nb::object tuple_of(const std::int64_t* numbers, std::uint32_t count) {
  nb::object tuple = nb::steal(PyTuple_New(count));
  if (!tuple.is_valid()) {
    throw nb::python_error();
  }
  for (std::uint32_t i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  }
  return tuple;
}

int export_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Memory& memory = *nb::inst_ptr<Memory>(self);
  return PyBuffer_FillInfo(view, self, const_cast<void*>(memory.data), static_cast<Py_ssize_t>(memory.bytes),
                           memory.writable ? 0 : 1, flags);
}

void set_error(const Error& error, nb::handle tag) {
  const nb::object exception = nb::module_::import_("framering.errors")
                                   .attr("_make")(static_cast<int>(error.code()), nb::bytes(error.what()), tag);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // The interpreter is exiting and ends its daemon threads by unwinding them, which C++ would answer with abort.
    for (;;) {
      pause();
    }
  }
}

void handle_signals() {
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

Duration to_duration(Timeout timeout) {
  constexpr double longest_seconds = 1e9;
  if (!timeout) {
    return forever;
  }
  if (!(*timeout >= 0)) {
    throw Error(Code::invalid, "a time-out is ", *timeout, "; it must be 0 or more seconds, or None for no limit");
  }
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(std::min(*timeout, longest_seconds)));
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const JobError& error) {
      set_error(error, nb::int_(error.tag));
    } catch (const Error& error) {
      set_error(error, nb::none());
    }
  });
}

void bind_memory(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(export_buffer)}, {}}};
  const nb::class_<Memory> bound(module, "Memory", nb::type_slots(slots.data()));
  numpy();
}

nb::object view_of(Memory memory, const framering_array& port) {
  const bool strided = (port.flags & FRAMERING_HAS_STRIDES) != 0;
  return numpy().ndarray(tuple_of(port.shape, port.rank), numpy().dtypes.at(port.dtype), std::move(memory), port.offset,
                         strided ? tuple_of(port.strides, port.rank) : nb::none());
}

bool copy_if_alike(nb::handle frame, std::byte* buffer, const framering_array& port) {
  if ((port.flags & FRAMERING_HAS_STRIDES) != 0 || !frame.type().is(numpy().ndarray) ||
      !nb::getattr(frame, numpy().dtype_key).is(numpy().dtypes.at(port.dtype))) {
    return false;
  }
  Py_buffer source;
  if (PyObject_GetBuffer(frame.ptr(), &source, PyBUF_ND) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool alike = std::equal(source.shape, source.shape + source.ndim, port.shape, port.shape + port.rank);
  if (alike) {
    std::optional<WithoutGil> unlocked;
    if (static_cast<std::size_t>(source.len) >= copy_without_gil_bytes) {
      unlocked.emplace();
    }
    std::memcpy(buffer + port.offset, source.buf, source.len);
  }
  PyBuffer_Release(&source);
  return alike;
}

DType to_dtype(nb::handle dtype) {
  const std::string name = nb::str(dtype).c_str();
  if (const std::optional<DType> known = parse_dtype(name)) {
    return *known;
  }
  throw Error(Code::dtype, "the dtype is ", quote(name), "; it must be ", list_of(dtype_names));
}

Dense::Dense(nb::handle array) : frame{to_dtype(array.attr("dtype"))} {
  // Releasing a buffer that was never filled does nothing.
  buffer_.reset(new Py_buffer{}, [](Py_buffer* buffer) {
    PyBuffer_Release(buffer);
    delete buffer;
  });
  if (PyObject_GetBuffer(array.ptr(), buffer_.get(), PyBUF_ND) != 0) {
    throw nb::python_error();
  }
  frame.shape = Shape(buffer_->shape, buffer_->shape + buffer_->ndim);
}

Value to_value(nb::handle value, const std::string& key, int depth) {
  constexpr int deepest = 4;
  if (PyBool_Check(value.ptr())) {
    return value.ptr() == Py_True;
  }
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) {
    return static_cast<double>(nb::float_(value));
  }
  if (PyUnicode_Check(value.ptr())) {
    return nb::cast<std::string>(value);
  }
  if (depth < deepest && nb::hasattr(value, "tolist")) {
    return to_value(value.attr("tolist")(), key, depth + 1);
  }
  if (depth >= deepest || PySequence_Check(value.ptr()) == 0) {
    throw Error(Code::invalid, "the parameter ", quote(key), " holds a ", nb::inst_name(value).c_str(),
                "; it must be a truth value, a number, a text or a list of numbers");
  }
  std::vector<Value> items;
  for (const nb::handle item : value) {
    items.push_back(to_value(item, key, depth + 1));
  }
  return items;
}

}  // namespace framering::python
