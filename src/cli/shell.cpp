// `deltaic sql` on a terminal.
#include <array>
#include <charconv>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "call_monitor.hpp"
#include "commands.hpp"
#include "line_editor.hpp"

namespace deltaic::cli {
namespace {

constexpr std::uint64_t kRowsShownAtFirst = 40;

/// The words that complete `$1`: the store's own names if any do, and else functions and keywords. After a
/// dot that is not part of a table's name, they are columns.
constexpr const char* kCompletions = R"sql(
  WITH columns AS (
    FROM duckdb_columns() WHERE NOT internal AND schema_name <> '_chains'
  ), names(rank, path) AS (
    SELECT 0, CASE schema_name WHEN 'main' THEN [table_name] ELSE [schema_name, table_name] END FROM columns
    UNION SELECT (strpos($1, '.') > 0)::INT, string_split($1, '.')[:-2] || [column_name] FROM columns
  ), words(rank, typed, word) AS (
    SELECT rank, array_to_string(path, '.'),
      array_to_string([CASE WHEN regexp_full_match(part, '[\pL_][\pL\pN_]*') THEN part
                            ELSE '"' || replace(part, '"', '""') || '"' END FOR part IN path], '.')
    FROM names
    UNION SELECT 2, word, CASE $1 WHEN lower($1) THEN word ELSE upper(word) END
    FROM (SELECT keyword_name AS word FROM duckdb_keywords()
          UNION FROM unnest(['continuous', 'forget', 'incremental', 'refresh', 'sink', 'source', 'sync']))
    UNION SELECT 3, function_name, function_name FROM duckdb_functions()
  )
  SELECT DISTINCT word FROM words WHERE starts_with(lower(typed), lower($1))
  QUALIFY rank = min(rank) OVER () ORDER BY word)sql";

class Shell {
 public:
  Shell(Store& store, Format format) : store_(store), format_(format) {}

  void run() {
    std::cerr << "Deltaic " DELTAIC_VERSION ". End each statement with a semicolon; .help says more.\n";
    LineEditor editor(
        [this](const std::string& start, bool starts_line) { return complete(start, starts_line); });
    std::string script;
    while (std::cout.flush() && !has_quit_) {
      const auto [line, is_cancelled] = editor.read(script.empty() ? "deltaic> " : "     ... ");
      if (!line) {
        std::cerr << '\n';
        if (!is_cancelled) break;
        script.clear();
        continue;
      }
      const bool is_command = script.empty() && line->starts_with('.');
      script += *line;
      if (!is_command && !is_complete_sql(script)) continue;
      if (script.find_first_not_of(" \t\n") != std::string::npos) editor.remember(script);
      try {
        is_command ? run_command(script) : run_statements(script);
      } catch (const Error& error) {
        report("error", error.what());
      }
      script.clear();
    }
    if (!script.empty()) warn("the last statement had no semicolon, and was not run");
  }

 private:
  struct Command {
    const char* name;
    const char* argument;
    /// Null for another name of the one before.
    const char* help;
    void (Shell::*run)(const std::string& argument);
  };
  static const std::array<Command, 10> kCommands;

  void run_statements(const std::string& script) {
    CallMonitor monitor(store_, true);
    auto start = std::chrono::steady_clock::now();
    const auto print = [&](const Result& result) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      monitor.print([&] {
        if (result.is_query()) show(result);
        std::cout.flush();
        if (shows_times_)
          std::cerr << "Time: " << std::fixed << std::setprecision(3) << elapsed.count() << " s\n";
      });
      start = std::chrono::steady_clock::now();
    };
    store_.sql(script, {.on_result = print, .on_warning = warn});
  }

  void show(const Result& result) const {
    if (format_ != Format::kTable) return result.write(std::cout, format_);
    result.write_table(std::cout, {.rows = most_rows_, .shows_end = true, .width = terminal_width()});
  }

  void run_command(const std::string& line) {
    const std::string text = line.substr(0, line.find_last_not_of(" \t\n;") + 1);
    const std::string name = text.substr(0, text.find_first_of(" \t"));
    std::string argument = text.substr(std::min(text.find_first_not_of(" \t", name.size()), text.size()));
    if (argument.size() > 1 && argument.find_first_of("'\"") == 0 && argument.back() == argument.front())
      argument = argument.substr(1, argument.size() - 2);
    const auto* command = std::ranges::find(kCommands, name, &Command::name);
    if (command == kCommands.end()) throw QueryError("there is no command " + name + "; .help lists them");
    (this->*command->run)(argument);
  }

  std::vector<std::string> complete(const std::string& start, bool starts_line) {
    std::vector<std::string> words;
    if (starts_line && start.starts_with('.')) {
      for (const Command& command : kCommands) {
        if (std::string_view(command.name).starts_with(start)) words.emplace_back(command.name);
      }
      return words;
    }
    try {
      for (auto& row : store_.sql(kCompletions, {.params = {start}}).fetchall())
        words.push_back(std::get<std::string>(std::move(row[0])));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next statement reports it.
    }
    return words;
  }

  void status(const std::string& /*argument*/) { list_objects(store_, format_); }
  void graph(const std::string& /*argument*/) { std::cout << store_.graph(); }
  void quit(const std::string& /*argument*/) { has_quit_ = true; }

  void schema(const std::string& glob) {
    const std::string text = store_.schema(glob.empty() ? "*" : glob);
    if (text.empty() && !glob.empty()) throw QueryError("no object is named " + glob);
    std::cout << printable(text);
  }

  void read(const std::string& file) {
    if (file.empty()) throw QueryError(".read takes the name of a file");
    run_statements(read_script(file));
  }

  void timer(const std::string& state) {
    if (state != "on" && state != "off") throw QueryError(".timer takes on or off");
    shows_times_ = state == "on";
  }

  void most_rows(const std::string& text) {
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc{} || *end != '\0') throw QueryError(".maxrows takes a number, or 0 for all");
    most_rows_ = count == 0 ? kAllRows : count;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is one of the commands.
  void help(const std::string& /*argument*/) {
    std::ostringstream text;
    text << "End each statement with a semicolon. Tab completes a name. Ctrl-C drops or stops a statement.\n"
            "  CREATE MATERIALIZED VIEW v AS SELECT ...;    REFRESH;    EXPLAIN INCREMENTAL v;\n";
    for (const Command& command : kCommands) {
      if (command.help == nullptr) continue;
      text << "  " << std::left << std::setw(18) << std::string(command.name) + " " + command.argument
           << command.help << '\n';
    }
    std::cerr << text.str();
  }

  Store& store_;
  Format format_;
  std::uint64_t most_rows_ = kRowsShownAtFirst;
  bool shows_times_ = false;
  bool has_quit_ = false;
};

const std::array<Shell::Command, 10> Shell::kCommands{{
    {".status", "", "the store's objects", &Shell::status},
    {".tables", "", nullptr, &Shell::status},
    {".schema", "[GLOB]", "their definitions", &Shell::schema},
    {".graph", "", "which reads which", &Shell::graph},
    {".read", "FILE", "runs the statements of a file", &Shell::read},
    {".timer", "on|off", "shows how long each statement takes", &Shell::timer},
    {".maxrows", "N", "shows so many rows of a result, or with 0 all", &Shell::most_rows},
    {".help", "", "this text", &Shell::help},
    {".quit", "", "leaves, as does Ctrl-D", &Shell::quit},
    {".exit", "", nullptr, &Shell::quit},
}};

}  // namespace

void shell(Store& store, Format format) { Shell(store, format).run(); }

}  // namespace deltaic::cli
