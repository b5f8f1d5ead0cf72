#include <iostream>

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "from.hpp"

namespace deltaic::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kExamples = R"text(Examples:
  deltaic demo
  deltaic sql "CREATE TABLE orders AS FROM 'orders.parquet'"
  deltaic sql "CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM orders"
  deltaic sql "REFRESH; FROM n"
  deltaic --from sales.csv --dimension shops=shops.csv "FROM sales JOIN shops USING (shop)"
  deltaic --from kafka://localhost:9092/clicks --follow --checkpoint state \
    "SELECT time_bucket(INTERVAL 1 minute, ts) AS minute, count(*) AS n FROM clicks GROUP BY ALL"

Each command has its own --help.)text";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "deltaic " DELTAIC_VERSION);
    app_.footer(kExamples);
    app_.require_subcommand(0, 1);
    add_common(app_);
    app_.get_option("--store")->envname("DELTAIC_STORE");
    from_.emplace(app_);
    add_commands();
  }

  int run(int count, char** arguments) {
    // The parser wants them backwards, and would take a statement after --wait for its number.
    std::vector<std::string> words;
    for (int i = count - 1; i > 0; --i) {
      const bool has_number =
          i + 1 < count && std::isdigit(static_cast<unsigned char>(*arguments[i + 1])) != 0;
      words.emplace_back(std::string_view(arguments[i]) == "--wait" && !has_number ? "--wait=inf"
                                                                                   : arguments[i]);
    }
    try {
      app_.parse(words);
      dispatch();
      return 0;
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      // What follows a mistyped command is not to blame.
      const bool is_unknown = app_.get_subcommands().empty() && !from_->is_chosen() && !first_word().empty();
      report("usage", (is_unknown ? unknown_command(first_word()) : error.what()) +
                          "\nRun `deltaic --help` for the commands and options.");
      return kWrongUsage;
    }
  }

 private:
  /// That is no option or value of one, or empty.
  std::string first_word() {
    const auto words = app_.get_option("query")->results();
    return words.empty() ? "" : words.front();
  }

  std::string unknown_command(const std::string& word) {
    std::string names;
    for (const CLI::App* command : app_.get_subcommands({}))
      names += (names.empty() ? "" : ", ") + command->get_name();
    return "there is no command " + word + "; the commands are " + names;
  }

  /// On the program and on each command, so that they may come before or after its name.
  void add_common(CLI::App& app) {
    static const std::map<std::string, Format> kFormats{
        {"table", Format::kTable}, {"ndjson", Format::kNdjson}, {"csv", Format::kCsv}};
    auto& store = &app == &app_ ? common_.store : command_store_;
    app.add_option("--store", store, "The store's folder (default: .deltaic)")->type_name("DIR");
    app.add_option_function<std::string>(
           "--format", [this](const auto& name) { common_.format = kFormats.at(name); },
           "How results are printed")
        ->check(CLI::IsMember(kFormats));
    app.add_option("--shards", common_.shards, "Make a new store with this many shards, on Ray")
        ->type_name("N");
    // This way it also reaches the stores that a query or a Python pipeline opens.
    app.add_option_function<std::string>(
           "--memory-limit", [](const auto& size) { setenv("DELTAIC_MEMORY_LIMIT", size.c_str(), 1); },
           "Spill to disk past this much memory, such as 512MB")
        ->type_name("SIZE");
    app.add_option_function<std::string>(
           "--wait", [](const auto& seconds) { setenv("DELTAIC_WAIT", seconds.c_str(), 1); },
           "Wait for another process's writer: this many seconds, or without a number for as long as it "
           "takes")
        ->check(CLI::NonNegativeNumber | CLI::IsMember({"inf"}))
        ->type_name("[SECONDS]");
  }

  CLI::App& add_command(const char* name, const char* help,
                        std::initializer_list<const char*> examples = {}) {
    auto& command = *app_.add_subcommand(name, help);
    std::string footer;
    for (const char* example : examples)
      footer += std::string(footer.empty() ? "Examples:" : "") + "\n  deltaic " + name + " " + example;
    command.footer(footer);
    add_common(command);
    return command;
  }

  void add_commands() {
    auto& sql =
        add_command("sql", "Run statements on the store; without any, open a shell or read standard input",
                    {R"("FROM revenue ORDER BY 2 DESC LIMIT 10")", "--store shop -f schema.sql",
                     R"(--format csv "FROM revenue" > revenue.csv)"});
    auto* statements = sql.add_option("statements", script_, "One or more, separated by semicolons");
    sql.add_option("-f,--file", file_, "Read the statements from a file")->excludes(statements);

    auto& run = add_command("run", "Make the store match a project, and refresh it",
                            {"models", "models --dry-run --prune", "pipeline.sql --follow",
                             "pipeline.py --stand-in orders=sample.csv"});
    run.add_option("project", run_.paths, ".sql and .py files, or folders of them")
        ->required()
        ->type_name("PATH");
    auto* follow = run.add_flag("--follow", run_.follow, "Go on refreshing as the sources get more");
    auto* dry_run =
        run.add_flag("--dry-run", run_.dry_run, "Report what would happen and why, and change nothing")
            ->excludes(follow);
    auto* prune = run.add_flag("--prune", run_.prune, "Drop the objects that the project no longer defines");
    run.add_flag("--force", run_.force, "Let --prune drop rows that cannot be had again")->needs(prune);
    run.add_option("--stand-in", stand_ins_,
                   "Run in a scratch store, with a file in place of a table or source")
        ->excludes(follow, dry_run)
        ->type_name("NAME=FILE")
        ->allow_extra_args(false);

    auto& map = add_command("map", "Run a program on each new or changed file, and store what it prints",
                            {"photos --name sizes --exec 'identify {}' --jobs 4"});
    map.add_option("folder", map_.folder, "A folder or a glob")->required();
    map.add_option("--name", map_.name, "The dataset that holds the results")->required();
    map.add_option("--exec", map_.command, "The program and its arguments; {} is the file")->required();
    map.add_option("--jobs", map_.jobs, "How many run at once (default: 1)")->check(CLI::Range(1, 512));
    map.add_flag("--retry", map_.retry, "Run it again where it failed");

    add_command("status", "List the store's objects, and what is stale or failing",
                {"--store shop", "--format ndjson"});
    auto& graph =
        add_command("graph", "Show which objects read which", {"--store shop", "--mermaid > graph.mmd"});
    graph.add_flag("--mermaid", mermaid_, "As a Mermaid flowchart");
    add_serve();
    auto& backup = add_command("backup", "Copy one version of the store, even while it is written",
                               {"--store shop backups/monday", "--store shop s3://backups/shop --keep 7"});
    backup.add_option("place", file_, "A new or empty folder, or a place in an object store")->required();
    backup.add_option("--keep", keep_, "In an object store, then remove all but the last N backups")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000).description(""));
    auto& restore =
        add_command("restore", "Make a new store of a backup in an object store, or with other shards",
                    {"s3://backups/shop --store shop", "backups/monday --store shop --shards 16"});
    restore.add_option("uri", file_, "What `backup` was given")->required();
    restore.add_option("--at", restore_.version, "The version of an earlier backup")->type_name("VERSION");
    restore.add_option("--reuse", restore_.reuse, "Take from this store the files that it has unchanged")
        ->type_name("DIR");
    auto& demo = *app_.add_subcommand("demo", "Keep a revenue report current over a million orders");
    demo.footer("");
    demo.add_option("folder", file_, "Write the pipeline and sample data here instead, ready to edit");
  }

  void add_serve() {
    auto& serve = add_command(
        "serve", "Serve a status page, metrics and changes over HTTP, and SQL to PostgreSQL's clients",
        {"--store shop", "--sql-port 5432 --write --project models",
         "--sql-port 5432 --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem    (with DELTAIC_TOKEN set)"});
    serve.add_option("--host", serve_.host, "The address to listen at")->capture_default_str();
    serve.add_option("--port", serve_.port, "For HTTP; 0 takes any free one")
        ->check(CLI::Range(0, 65535))
        ->capture_default_str();
    serve.add_option("--sql-port", serve_.sql_port, "Take SQL from PostgreSQL's clients at this port")
        ->check(CLI::Range(0, 65535));
    auto* write =
        serve.add_flag("--write", serve_.write,
                       "Be the writer: follow the sources, refresh, feed sinks, and let clients write");
    serve.add_option("--project", run_.paths, "Run this project first")->needs(write)->type_name("PATH");
    serve
        .add_option(
            "--token", serve_.token,
            "What requests must bring, and the password for SQL (default: a new one, which is printed)")
        ->envname("DELTAIC_TOKEN");
    serve
        .add_option("--tls-cert", serve_.tls_certificate,
                    "A certificate chain in PEM; both ports then speak only TLS")
        ->type_name("FILE");
    serve.add_option("--tls-key", serve_.tls_key, "Its private key in PEM")->type_name("FILE");
    serve.add_option("--allow-host", serve_.allowed_hosts, "Another name that it answers to over HTTP")
        ->type_name("NAME");
    serve.add_option("--allow-path", serve_.allowed_paths, "A folder whose files SQL clients may use")
        ->type_name("DIR");
    serve.add_option("--max-connections", serve_.most_connections, "How many SQL clients it takes")
        ->check(CLI::Range(1, 10000))
        ->capture_default_str();
    const auto add_seconds = [&](const char* name, std::chrono::duration<double>& time, const char* help) {
      serve
          .add_option_function<double>(
              name, [&time](double seconds) { time = std::chrono::duration<double>(seconds); }, help)
          ->type_name("SECONDS");
    };
    add_seconds("--login-timeout", serve_.login_timeout,
                "How long a SQL client may take to log in (default: 10)");
    add_seconds("--idle-timeout", serve_.idle_timeout,
                "How long one may be silent in a transaction that has written (default: 20)");
  }

  void dispatch() {
    const auto commands = app_.get_subcommands();
    const auto command = commands.empty() ? "" : commands[0]->get_name();
    if (!command_store_.empty()) common_.store = command_store_;
    const std::string& query = from_->query_text();
    restore_.shards = common_.shards;
    if (common_.shards && run_.dry_run && !std::filesystem::exists(common_.store)) {
      throw CLI::ValidationError(
          "--shards",
          "a dry run makes no store, and needs one to check shards; make it with deltaic sql --shards");
    }
    if (common_.shards && command != "restore" && !run_.dry_run && stand_ins_.empty()) {
      if (command != "sql" && command != "run" && command != "serve")
        throw CLI::ValidationError("--shards", "it goes with sql, run, serve or restore");
      Store::open(common_.store, {.shards = common_.shards}).close();
    }
    if (from_->is_chosen()) {
      if (!command.empty() || query.empty()) throw CLI::ValidationError("--from", "give one query after it");
      from_->run(common_);
    } else if (!query.empty() || command.empty()) {
      throw CLI::ValidationError(query.empty() ? "give a command, or --from" : unknown_command(query));
    } else if (command == "sql") {
      sql(common_, file_ ? read_script(*file_) : script_);
    } else if (command == "run") {
      run_.stand_ins = assignments("--stand-in", stand_ins_);
      cli::run(common_, run_);
    } else if (command == "map") {
      cli::map(common_, map_);
    } else if (command == "status") {
      status(common_);
    } else if (command == "graph") {
      graph(common_, mermaid_ ? GraphFormat::kMermaid : GraphFormat::kText);
    } else if (command == "serve") {
      serve(common_, serve_, run_.paths);
    } else if (command == "backup") {
      backup(common_, *file_, keep_);
    } else if (command == "restore") {
      cli::restore(common_, *file_, restore_);
    } else if (file_) {
      write_demo(*file_);
    } else {
      demo();
    }
  }

  CLI::App app_{"Deltaic keeps SQL results current for the price of the change.", "deltaic"};
  std::optional<FromCommand> from_;
  Common common_;
  RunArguments run_;
  MapArguments map_;
  std::optional<std::uint64_t> keep_;
  RestoreOptions restore_;
  std::string command_store_;
  ServeOptions serve_{.on_warning = warn};
  bool mermaid_ = false;
  std::optional<std::string> script_;
  std::optional<std::string> file_;

  std::vector<std::string> stand_ins_;
};

}  // namespace

}  // namespace deltaic::cli

/// The Python package calls this in place of `main`.
extern "C" DELTAIC_API int deltaic_command(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  try {
    const int status = deltaic::cli::CommandLine().run(count, arguments);
    if (!std::cout.flush()) throw deltaic::Error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    deltaic::cli::report("error", error.what());
    return deltaic::cli::kFailure;
  }
}

int main(int count, char** arguments) { return deltaic_command(count, arguments); }
