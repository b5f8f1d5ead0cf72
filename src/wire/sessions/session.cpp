// The simple and the extended flow of queries, as PostgreSQL's manual gives them.
#include "wire/sessions/session.hpp"

#include "wire/sessions/executor.hpp"

namespace deltaic::wire {
namespace {

constexpr std::size_t kMostNamed = 10'000;

class ClientSession {
 public:
  explicit ClientSession(Client& client) : client_(client), out_(client.link.out()) {}

  void run() {
    tell_ready();
    for (bool goes_on = true; goes_on;) {
      attempt([&] {
        const Request request = client_.receive();
        goes_on = !std::holds_alternative<Terminate>(request);
        if (!is_skipping_ || std::holds_alternative<Sync>(request))
          std::visit([&](const auto& sort) { answer(sort); }, request);
      });
      client_.flush(false);
    }
  }

 private:
  /// After an error, the extended flow passes over all up to the next sync.
  void attempt(const std::function<void()>& work) {
    try {
      try {
        work();
      } catch (const Interrupted&) {
        client_.control.check();
        throw;
      }
    } catch (const FatalRefusal&) {
      throw;
    } catch (const std::exception& error) {
      if (is_skipping_) return;
      client_.send_warnings();
      put_error(out_, error);
      executor_.transactions.fail();
      is_skipping_ = !ends_with_ready_ && client_.last_type != 'Q' && client_.last_type != 'S';
      is_skipping_ ? client_.flush() : tell_ready();
    }
  }

  Control::Running running() {
    return {client_.control, client_.connection(), client_.settings.statement_timeout()};
  }

  void tell_ready() {
    ends_with_ready_ = false;
    client_.send_warnings();
    client_.settings.report(client_.context(), out_);
    put_message(out_, 'Z', [&] { out_ += executor_.transactions.status(); });
    client_.flush();
  }

  void answer(const SimpleQuery& query) {
    ends_with_ready_ = true;
    const auto commands = executor_.statements.commands_of(query.text);
    executor_.portals.erase("");
    if (commands->empty()) put_message(out_, 'I');
    for (const Command& command : *commands) {
      Portal portal{std::make_shared<Prepared>(Prepared{{commands, &command}})};
      const Control::Running stoppable = running();
      executor_.run(portal, &command == &commands->back());
      if (portal.cursor) put_row_description(out_, portal.cursor->fields(), portal.formats);
      send_rows(portal, 0);
    }
    answer(Sync{});
  }

  void answer(const Parse& request) {
    auto statement = std::make_shared<Prepared>(executor_.statements.prepare(request));
    add_named(executor_.prepared_statements, request.name, std::move(statement), state::kStatementExists);
    put_message(out_, '1');
  }

  void answer(const Bind& request) {
    const std::shared_ptr<Prepared> statement = executor_.prepared(request.statement);
    if (request.portal.empty()) executor_.portals.erase("");
    if (!std::ranges::all_of(statement->parameters, &std::optional<WireType>::has_value)) {
      const Control::Running stoppable = running();
      try {
        executor_.describe(*statement);
      } catch (const QueryError&) {  // NOLINT(bugprone-empty-catch): with its values, it may yet bind.
      }
    }
    auto portal = std::make_shared<Portal>(
        Portal{statement, executor_.statements.read_parameters(*statement, request), request.result_formats});
    add_named(executor_.portals, request.portal, std::move(portal), state::kPortalExists);
    put_message(out_, '2');
  }

  void answer(const Describe& request) {
    if (request.is_portal) return describe_portal(std::string(request.name));
    Prepared& statement = *executor_.prepared(request.name);
    const Control::Running stoppable = running();
    statement.promised = executor_.describe(statement);
    put_message(out_, 't', [&] {
      put<std::uint16_t>(out_, statement.parameters.size());
      for (const std::optional<WireType>& type : statement.parameters) put(out_, type.value().oid());
    });
    put_row_description(out_, *statement.promised, {});
  }

  /// Most drivers run a portal right after they have asked this, so the answer comes from that run.
  void describe_portal(const std::string& name) {
    const std::shared_ptr<Portal> portal = executor_.portal(name);
    const bool is_copy = std::get_if<Copy>(portal->statement->command.get()) != nullptr;
    if (!portal->has_run && !is_copy && client_.peek() == 'E') {
      const auto request = std::get<Execute>(client_.receive());
      if (request.portal == name) return execute(portal, request.most_rows, true);
      tell_fields(*portal);
      return answer(request);
    }
    tell_fields(*portal);
  }

  void tell_fields(const Portal& portal) {
    const Control::Running stoppable = running();
    portal.statement->promised =
        portal.cursor ? portal.cursor->fields() : executor_.describe(*portal.statement);
    put_row_description(out_, *portal.statement->promised, portal.formats);
  }

  void answer(const Execute& request) { execute(executor_.portal(request.portal), request.most_rows, false); }

  /// It may end the transaction, and with that the portal's name.
  void execute(std::shared_ptr<Portal> portal, std::uint64_t most_rows,
               bool describes) {  // NOLINT(performance-unnecessary-value-param)
    Prepared& statement = *portal->statement;
    if (!statement.command && !portal->cursor) {
      if (describes) put_message(out_, 'n');
      return put_message(out_, 'I');
    }
    const bool is_last =
        !portal->has_run && !std::holds_alternative<Copy>(*statement.command) && client_.peek() == 'S';
    const Control::Running stoppable = running();
    if (!portal->has_run) {
      executor_.run(*portal, is_last);
      if (describes) {
        statement.promised = portal->cursor ? portal->cursor->fields() : Fields();
        put_row_description(out_, *statement.promised, portal->formats);
      } else if (statement.promised && portal->cursor) {
        portal->cursor->keep_promise(*statement.promised);
      }
    }
    send_rows(*portal, most_rows);
  }

  void send_rows(Portal& portal, std::uint64_t most_rows) {
    if (!portal.cursor)
      return put_command_complete(out_, portal.tag.ends_with(' ') ? portal.tag + "0" : portal.tag);
    const std::uint64_t wanted = std::min(portal.rows_left, most_rows > 0 ? most_rows : UINT64_MAX);
    const std::uint64_t sent =
        portal.cursor->take(client_.context(), wanted, portal.formats, [&](auto columns, std::size_t row) {
          put_message(out_, 'D', [&] {
            put<std::uint16_t>(out_, columns.size());
            for (const ColumnEncoder& column : columns) column.append_sized(row, out_);
          });
          client_.control.check();
          client_.flush(false);
        });
    portal.rows_left -= sent;
    if (sent == wanted && portal.rows_left > 0) return put_message(out_, 's');
    put_command_complete(out_, portal.tag.ends_with(' ') ? portal.tag + std::to_string(sent) : portal.tag);
  }

  void answer(const Close& request) {
    request.is_portal ? executor_.portals.erase(std::string(request.name))
                      : executor_.prepared_statements.erase(std::string(request.name));
    put_message(out_, '3');
  }

  void answer(Sync /*request*/) {
    is_skipping_ = false;
    ends_with_ready_ = true;
    {
      const Control::Running stoppable = running();
      executor_.transactions.sync();
    }
    tell_ready();
  }

  void answer(Flush /*request*/) { client_.flush(); }
  /// What is left of a `COPY` that has failed, and the client's last word.
  void answer(const auto& /*request*/) {}

  /// The one without a name replaces its like.
  template <class Named, class Item>
  void add_named(Named& all, std::string_view name, Item item, const char* state_if_taken) {
    if (!name.empty() && all.contains(name))
      throw Refusal(state_if_taken, "the name \"" + std::string(name) + "\" is in use");
    if (!name.empty() && all.size() >= kMostNamed)
      throw Refusal(state::kPastLimit, "a connection can have at most " + std::to_string(kMostNamed) +
                                           " prepared statements, and as many portals");
    all[std::string(name)] = std::move(item);
  }

  Client& client_;
  std::string& out_;
  Executor executor_{client_};
  bool is_skipping_ = false;
  /// Inside a simple query or a sync.
  bool ends_with_ready_ = false;
};

}  // namespace

void run_session(Client& client) { ClientSession(client).run(); }

}  // namespace deltaic::wire
