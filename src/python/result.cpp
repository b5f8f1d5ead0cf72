#include <sstream>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "deltaic/arrow_abi.hpp"

namespace deltaic::python {
namespace {

constexpr const char* kStreamCapsule = "arrow_array_stream";

/// Makes the values that DuckDB's own Python client makes. Finished rows collect at the bottom of the stack.
class PythonCells final : public CellVisitor {
 public:
  nb::list rows() { return pop<nb::list>(PyList_New, PyList_SetItem, stack_.size()); }

  void null() override { push(nb::none()); }
  void boolean(bool value) override { push(nb::bool_(value)); }
  void integer(std::int64_t value) override { push(nb::int_(value)); }
  void large_integer(std::string_view digits) override { push(nb::int_(nb::cast(digits))); }
  void real(double value) override { push(nb::float_(value)); }
  void decimal(std::string_view digits) override { push(imported(decimal_, "decimal", "Decimal")(digits)); }
  void text(std::string_view value) override { push(nb::str(value.data(), value.size())); }
  void blob(std::string_view bytes) override { push(nb::bytes(bytes.data(), bytes.size())); }
  void uuid(std::string_view value) override { push(imported(uuid_, "uuid", "UUID")(value)); }
  void date(Date date) override {
    push(imported(date_, "datetime", "date")(date.year, date.month, date.day));
  }

  void time(Time time) override {
    push(imported(time_, "datetime", "time")(time.hour, time.minute, time.second, time.microsecond,
                                             zone(time)));
  }

  void timestamp(Date date, Time time) override {
    push(imported(datetime_, "datetime", "datetime")(date.year, date.month, date.day, time.hour, time.minute,
                                                     time.second, time.microsecond, zone(time)));
  }

  void interval(int months, int days, std::int64_t microseconds) override {
    constexpr std::int64_t kDaysInMonth = 30;
    push(imported(timedelta_, "datetime", "timedelta")((months * kDaysInMonth) + days, 0, microseconds));
  }

  void group(Group kind, std::size_t size) override {
    if (kind == Group::kList) return push(pop<nb::list>(PyList_New, PyList_SetItem, size));
    const auto members = pop<nb::tuple>(PyTuple_New, PyTuple_SetItem, size);
    push(kind == Group::kFields ? fields(members) : nb::object(members));
    if (kind == Group::kRow && PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  static nb::handle imported(nb::object& cached, const char* module, const char* name) {
    if (!cached.is_valid()) cached = nb::module_::import_(module).attr(name);
    return cached;
  }

  static nb::list every_second(const nb::tuple& members, std::size_t first) {
    nb::list result;
    for (auto i = first; i < members.size(); i += 2) result.append(members[i]);
    return result;
  }

  /// A map whose keys Python cannot hash becomes a list of keys and a list of values.
  static nb::object fields(const nb::tuple& members) {
    nb::dict result;
    for (std::size_t i = 0; i < members.size(); i += 2) {
      if (PyDict_SetItem(result.ptr(), members[i].ptr(), members[i + 1].ptr()) == 0) continue;
      PyErr_Clear();
      result.clear();
      result["key"] = every_second(members, 0);
      result["value"] = every_second(members, 1);
      break;
    }
    return result;
  }

  nb::object zone(const Time& time) {
    if (!time.offset) return nb::none();
    const auto offset = imported(timedelta_, "datetime", "timedelta")(0, *time.offset);
    return imported(timezone_, "datetime", "timezone")(offset);
  }

  void push(nb::object value) { stack_.push_back(std::move(value)); }

  template <class Sequence>
  Sequence pop(PyObject* (*make)(Py_ssize_t), int (*set)(PyObject*, Py_ssize_t, PyObject*),
               std::size_t size) {
    auto sequence = nb::steal<Sequence>(make(static_cast<Py_ssize_t>(size)));
    if (!sequence.is_valid()) throw nb::python_error();
    for (auto i = static_cast<Py_ssize_t>(size); i-- > 0; stack_.pop_back()) {
      set(sequence.ptr(), i, stack_.back().release().ptr());
    }
    return sequence;
  }

  std::vector<nb::object> stack_;
  nb::object decimal_, uuid_, date_, time_, datetime_, timedelta_, timezone_;
};

nb::list fetch(const Result& result, std::optional<std::uint64_t> limit) {
  PythonCells cells;
  result.visit(cells, limit.value_or(kAllRows));
  return cells.rows();
}

nb::capsule stream_capsule(const Result& result) { return capsule_of(result.arrow()); }

std::string as_table(const Result& result, std::uint64_t limit, std::size_t cell_width) {
  std::ostringstream out;
  result.write_table(out, {.rows = limit, .cell_width = cell_width});
  return std::move(out).str();
}

}  // namespace

Rows rows_from(const nb::capsule& capsule) {
  return Rows(static_cast<ArrowArrayStream*>(capsule.data(kStreamCapsule)));
}

nb::capsule capsule_of(Rows rows) {
  auto stream = std::make_unique<ArrowArrayStream>();
  rows.export_to(stream.get());
  return {stream.release(), kStreamCapsule, [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> owned(static_cast<ArrowArrayStream*>(pointer));
            if (owned->release != nullptr) owned->release(owned.get());
          }};
}

nb::object python_value(const std::function<void(CellVisitor&)>& show) {
  PythonCells cells;
  show(cells);
  return cells.rows()[0];
}

void bind_result(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def("columns", &Result::columns)
      .def("types", &Result::types)
      .def("row_count", &Result::row_count)
      .def("fetch", fetch, nb::arg("limit") = nb::none())
      .def("stream", stream_capsule)
      .def("as_table", as_table);
  nb::class_<Delta>(module, "Delta")
      .def_ro("zset", &Delta::zset)
      .def_ro("upserts", &Delta::upserts)
      .def_ro("deletes", &Delta::deletes)
      .def_ro("is_full", &Delta::is_full)
      .def_ro("version", &Delta::version);
}

}  // namespace deltaic::python
