#include "server/graph.hpp"

#include "database/store_impl.hpp"
#include "deltaic/text.hpp"

namespace deltaic::server {
namespace {

std::string kind_and_health(const ObjectStatus& status) {
  return status.object->kind().name() + std::string(status.is_failing() ? ", failing"
                                                    : status.is_stale   ? ", stale"
                                                                        : "");
}

class TreeWriter {
 public:
  explicit TreeWriter(const std::vector<ObjectStatus>& objects)
      : objects_(objects), readers_(objects.size()), is_written_(objects.size()) {
    for (std::size_t i = 0; i < objects.size(); ++i) {
      for (const std::size_t input : objects[i].inputs) readers_[input].push_back(i);
    }
  }

  void write(std::size_t place, const std::string& indent, std::string& out) {
    const bool is_repeat = is_written_[place];
    is_written_[place] = true;
    out += duckdb::StringUtil::Replace(printable(objects_[place].object->name()), "\n", "\\n");
    out += is_repeat ? " (see above)\n" : " (" + kind_and_health(objects_[place]) + ")\n";
    if (is_repeat) return;
    for (const std::size_t reader : readers_[place]) {
      const bool is_last = reader == readers_[place].back();
      out += indent + (is_last ? "└─ " : "├─ ");
      write(reader, indent + (is_last ? "   " : "│  "), out);
    }
  }

 private:
  const std::vector<ObjectStatus>& objects_;
  std::vector<std::vector<std::size_t>> readers_;
  std::vector<bool> is_written_;
};

/// Mermaid reads markup in a label, so all ASCII but the plainest is written by its number.
std::string mermaid_text(const std::string& text) {
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_plain = c >= 0x80 || std::isalnum(c) != 0 || c == ' ' || c == '.' || c == ',' ||
                          (c == '_' && text.front() != '_');
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : "#" + std::to_string(c) + ";";
  }
  return escaped;
}

}  // namespace

std::string graph_as_text(const std::vector<ObjectStatus>& objects) {
  TreeWriter writer(objects);
  std::string text;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (objects[i].inputs.empty()) writer.write(i, "", text);
  }
  return text;
}

std::string graph_as_mermaid(const std::vector<ObjectStatus>& objects) {
  std::string text = "flowchart LR\n";
  for (std::size_t i = 0; i < objects.size(); ++i) {
    const std::string node = "n" + std::to_string(i);
    text += "  " + node + "[\"" + mermaid_text(objects[i].object->name()) + "<br>" +
            kind_and_health(objects[i]) + "\"]\n";
    for (const std::size_t input : objects[i].inputs)
      text += "  n" + std::to_string(input) + " --> " + node + "\n";
  }
  return text;
}

}  // namespace deltaic::server

std::string deltaic::Store::graph(GraphFormat format) {
  return impl_->call([&](database::Connection& connection) {
    std::vector<server::ObjectStatus> objects;
    connection.read([&](const store::Transaction& transaction) { objects = server::survey(transaction); });
    return format == GraphFormat::kText ? server::graph_as_text(objects) : server::graph_as_mermaid(objects);
  });
}
