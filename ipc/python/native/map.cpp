// `Channel.map`: an iterator that keeps the ring full, with no Python code on a job's way.
#include <nanobind/stl/optional.h>

#include "ipc/python/native/channel.hpp"

namespace framering::python {
namespace {

/// A source slower than this is live: a finished result then goes out before the next frame is asked for.
constexpr Duration longest_refill = std::chrono::milliseconds(1);

class Map {
 public:
  Map(Producer& producer, nb::handle jobs, Timeout timeout)
      : producer_(producer), owner_(producer.self()), jobs_(nb::iter(jobs)), timeout_(timeout) {}
  Map(const Map&) = delete;
  Map& operator=(const Map&) = delete;
  ~Map() { close(); }

  /// Nothing at the end.
  std::optional<Outcome> next() {
    handle_signals();
    if (std::exchange(running_, true)) {
      throw Error(Code::misuse, "the map is running already");
    }
    const std::unique_ptr<bool, void (*)(bool*)> stop_running(&running_, [](bool* running) { *running = false; });
    if (!closed_ && producer_.submitted() != last_submitted_) {
      producer_.expect_idle();  // The next result would be another's.
    }
    // Results go out and frames go in by the half ring. One for one, the daemon would finish each small job and fall
    // asleep before the next, and every frame would pay for a wake-up.
    const bool well_stocked = has_jobs_under_way() && 2 * producer_.pending() > producer_.slots();
    std::optional<Outcome> ready = well_stocked ? producer_.try_wait(Producer::Keep::plenty) : std::nullopt;
    if (!ready && (!has_jobs_under_way() || producer_.has_free_slot())) {
      ready = refill();
    }
    if (ready) {
      return ready;
    }
    if (!has_jobs_under_way()) {
      closed_ = true;
      if (failure_) {
        std::rethrow_exception(std::exchange(failure_, nullptr));
      }
      return std::nullopt;
    }
    return producer_.wait(timeout_, Producer::Keep::plenty);
  }

  void close() {
    if (has_jobs_under_way()) {
      producer_.abandon();
    }
    closed_ = true;
    failure_ = nullptr;
    end_jobs();
  }

 private:
  [[nodiscard]] bool has_jobs_under_way() const {
    return !closed_ && producer_.pending() > 0 && producer_.submitted() == last_submitted_;
  }

  void end_jobs() {
    jobs_.reset();
    waiting_.reset();
  }

  /// Submits frames while slots are free. Returns early with a result only if the source is live.
  std::optional<Outcome> refill() {
    const auto start = std::chrono::steady_clock::now();
    while (jobs_.is_valid() && submit_next() && producer_.has_free_slot()) {
      if (std::chrono::steady_clock::now() - start > longest_refill) {
        if (std::optional<Outcome> ready = producer_.try_wait(Producer::Keep::plenty)) {
          return ready;
        }
      }
    }
    return std::nullopt;
  }

  /// A failure of the source, or a bad frame, is kept until the results before it are out.
  bool submit_next() {
    if (!waiting_.is_valid() && !pull()) {
      return false;
    }
    // After the pull, so that a generator's `channel.set` applies to the frame that it yields.
    std::optional<Slot> slot = has_jobs_under_way() ? producer_.try_acquire() : producer_.acquire(timeout_);
    if (!slot) {
      return false;
    }
    const nb::object item = std::move(waiting_);
    try {
      PyObject* const lone = item.ptr();
      producer_.submit(std::move(*slot), job_of(PyTuple_Check(lone) ? items_of(item) : std::span(&lone, 1)), tag_++);
      last_submitted_ = producer_.submitted();
      return true;
    } catch (const nb::python_error& error) {
      keep_for_later(error);
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    end_jobs();
    return false;
  }

  bool pull() {
    const nb::object jobs = jobs_;  // The source may close this map.
    waiting_ = nb::steal(PyIter_Next(jobs.ptr()));
    if (waiting_.is_valid() && jobs_.is_valid()) {
      return true;
    }
    if (PyErr_Occurred() != nullptr) {
      keep_for_later(nb::python_error());
    }
    end_jobs();
    return false;
  }

  void keep_for_later(const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw nb::python_error(error);  // Ctrl-C does not wait.
    }
    failure_ = std::make_exception_ptr(error);
  }

  static Job job_of(std::span<PyObject* const> items) {
    const bool has_live = !items.empty() && PyDict_Check(items.back());
    return has_live ? Job{items.first(items.size() - 1), items.back()} : Job{items};
  }

  Producer& producer_;
  nb::object owner_;
  nb::object jobs_;
  /// Taken from the source, and still without a slot.
  nb::object waiting_;
  Timeout timeout_;
  std::exception_ptr failure_;
  std::uint64_t tag_ = 0;
  std::uint64_t last_submitted_ = 0;
  bool running_ = false;
  bool closed_ = false;
};

/// The type's own slot, which a `for` loop calls directly.
PyObject* next_result(PyObject* self) {
  try {
    if (!nb::inst_ready(self)) {
      throw Error(Code::misuse, "a map comes from Channel.map");
    }
    std::optional<Outcome> outcome = nb::inst_ptr<Map>(self)->next();
    return outcome ? nb::cast(std::move(*outcome)).release().ptr() : nullptr;
  } catch (...) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

}  // namespace

void bind_map(nb::module_& module) {
  static const std::array<PyType_Slot, 3> slots{{{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
                                                 {Py_tp_iternext, reinterpret_cast<void*>(next_result)},
                                                 {}}};
  nb::class_<Map>(module, "Map", nb::type_slots(slots.data()))
      .def(nb::init<Producer&, nb::handle, Timeout>(), nb::arg(), nb::arg(), nb::arg().none())
      .def("close", &Map::close);
}

}  // namespace framering::python
