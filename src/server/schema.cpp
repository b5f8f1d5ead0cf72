#include <fnmatch.h>

#include "database/status_function.hpp"
#include "database/store_impl.hpp"
#include "server/definition_text.hpp"

std::string deltaic::Store::schema(const std::string& glob) {
  return impl_->call([&](database::Connection& connection) {
    std::string text;
    connection.read([&](const store::Transaction& transaction) {
      for (const auto& [id, object] : transaction.objects()) {
        if (!(object->kind().is<store::Macro>() || database::is_users_own(*object)) ||
            object->kind().is<store::FailedRun>() ||
            fnmatch(glob.c_str(), object->name().c_str(), FNM_CASEFOLD) != 0)
          continue;
        text += server::definition_text(transaction, *object);
        text += text.ends_with(';') ? "\n" : ";\n";
      }
    });
    return text;
  });
}
