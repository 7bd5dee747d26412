#include "ipc/python/native/interpreter.hpp"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <framering/text.hpp>

namespace framering::python {
namespace {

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

void raise_in_python(const std::exception_ptr& thrown) {
  const nb::object rethrow = nb::cpp_function([thrown] { std::rethrow_exception(thrown); });
  Py_XDECREF(PyObject_CallNoArgs(rethrow.ptr()));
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
