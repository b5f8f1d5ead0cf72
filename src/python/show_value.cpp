#include <nanobind/stl/string_view.h>

#include "bindings.hpp"

namespace deltaic::python {
namespace {

int int_attribute(nb::handle value, const char* name) { return nb::cast<int>(value.attr(name)); }

Date date_of(nb::handle value) {
  return {int_attribute(value, "year"), int_attribute(value, "month"), int_attribute(value, "day")};
}

Time time_of(nb::handle value) {
  Time time{int_attribute(value, "hour"), int_attribute(value, "minute"), int_attribute(value, "second"),
            int_attribute(value, "microsecond")};
  if (const nb::object offset = value.attr("utcoffset")(); !offset.is_none())
    time.offset = static_cast<int>(nb::cast<double>(offset.attr("total_seconds")()));
  return time;
}

void show_rare_value(nb::handle value, CellVisitor& visitor) {
  constexpr std::int64_t kMicrosInASecond = 1'000'000;
  const auto is_a = [&](const char* module, const char* name) {
    return nb::isinstance(value, nb::module_::import_(module).attr(name));
  };
  if (is_a("datetime", "datetime")) return visitor.timestamp(date_of(value), time_of(value));
  if (is_a("datetime", "date")) return visitor.date(date_of(value));
  if (is_a("datetime", "time")) return visitor.time(time_of(value));
  if (is_a("datetime", "timedelta")) {
    return visitor.interval(
        0, int_attribute(value, "days"),
        (int_attribute(value, "seconds") * kMicrosInASecond) + int_attribute(value, "microseconds"));
  }
  if (is_a("decimal", "Decimal")) return visitor.decimal(nb::str(value.attr("__format__")("f")).c_str());
  visitor.uuid(nb::str(value).c_str());
}

}  // namespace

void show_value(nb::handle value, ResultVisitor& visitor) {
  PyObject* object = value.ptr();
  if (value.is_none()) return visitor.null();
  if (PyBool_Check(object)) return visitor.boolean(object == Py_True);
  if (PyFloat_CheckExact(object)) return visitor.real(PyFloat_AsDouble(object));
  // The only subclass that `plain` gives.
  if (PyFloat_Check(object)) return visitor.single(static_cast<float>(PyFloat_AsDouble(object)));
  if (PyUnicode_Check(object)) return visitor.text(nb::cast<std::string_view>(value));
  if (PyBytes_Check(object)) return visitor.blob({PyBytes_AsString(object), nb::len(value)});
  if (PyLong_Check(object)) {
    std::int64_t small = 0;
    return nb::try_cast(value, small) ? visitor.integer(small)
                                      : visitor.large_integer(nb::str(value).c_str());
  }
  if (PyList_Check(object)) {
    for (const nb::handle item : nb::borrow<nb::list>(value)) show_value(item, visitor);
    return visitor.group(CellVisitor::Group::kList, nb::len(value));
  }
  if (!PyDict_Check(object)) return show_rare_value(value, visitor);
  for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
    show_value(key, visitor);
    show_value(item, visitor);
  }
  visitor.group(CellVisitor::Group::kFields, 2 * nb::len(value));
}

}  // namespace deltaic::python
