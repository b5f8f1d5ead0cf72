#include "bindings.hpp"

namespace deltaic::python {
namespace {

template <class Class>
nb::handle bind_error(nb::module_& module, const char* name, nb::handle base, const char* doc) {
  // The module owns the class, and outlives every call that could raise it.
  const nb::handle type =
      PyErr_NewExceptionWithDoc((std::string("deltaic.") + name).c_str(), doc, base.ptr(), nullptr);
  module.attr(name) = nb::steal(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_class) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Class& error) {
          // A message may quote bytes of a file that are not UTF-8.
          const std::string_view message = error.what();
          const auto text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
          PyErr_SetObject(static_cast<PyObject*>(python_class), text.ptr());
        }
      },
      type.ptr());
  return type;
}

void bind_errors(nb::module_& module) {
  const auto base = bind_error<Error>(module, "Error", PyExc_Exception, "The base of Deltaic's errors.");
  bind_error<QueryError>(module, "QueryError", base,
                         "SQL that does not parse or bind, or that fails on a row.");
  bind_error<ConflictError>(module, "ConflictError", base,
                            "A write that would break a constraint or a reader.");
  bind_error<InputError>(module, "InputError", base,
                         "A file, or rows handed in, that cannot be read as they are.");
  bind_error<ResumeError>(module, "ResumeError", base, "A subscription whose next changes are not known.");
  bind_error<StoreError>(module, "StoreError", base, "A store that cannot be opened or written.");
}

}  // namespace
}  // namespace deltaic::python

NB_MODULE(_core, module) {
  // Stores and results may well live until the interpreter exits.
  nanobind::set_leak_warnings(false);
  module.attr("version") = DELTAIC_VERSION;
  deltaic::python::bind_errors(module);
  deltaic::python::bind_result(module);
  deltaic::python::bind_store(module);
  deltaic::python::bind_builder(module);
  deltaic::python::bind_pipeline(module);
  deltaic::python::bind_query(module);
  deltaic::python::bind_chain(module);
  deltaic::python::bind_function(module);
  deltaic::python::bind_connector(module);
  deltaic::python::bind_serving(module);
  deltaic::python::bind_shards(module);
}
