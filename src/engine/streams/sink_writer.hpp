#pragma once

#include "connectors/output.hpp"
#include "engine/session.hpp"

namespace deltaic::engine {

/// Delivers what one sink is owed, exactly once as far as its output allows (see connectors/output.hpp).
class SinkWriter {
 public:
  SinkWriter(Session& session, const store::Object& sink);

  bool serves(const store::Definition& sink) const { return sink.options.connector == connector_; }

  /// Call outside any transaction: it commits as it goes. Returns the number of rows.
  std::uint64_t feed();
  /// Whether whoever read its pipe has gone, so that it writes nothing any more.
  bool is_closed() const { return is_closed_; }

 private:
  /// What a sink keeps in `Progress::bookmark`.
  struct State {
    std::string bookmark;
    bool has_started = false;
    /// Where the delivery ends that was begun.
    std::optional<store::Position> begun;

    static State of(const store::Object& sink);
    void save(store::Transaction& transaction, store::ObjectId sink) const;
  };

  /// None if there was nothing to deliver.
  std::optional<std::uint64_t> deliver();
  void open(store::Transaction& transaction, State& state);
  /// As `Session::run`, but an output's errors keep their class.
  void commit(const std::function<void(store::Transaction&)>& body);

  Session& session_;
  store::ObjectId id_;
  store::Connector connector_;
  connectors::SinkSettings settings_;
  std::unique_ptr<connectors::Output> output_;
  bool is_closed_ = false;
};

}  // namespace deltaic::engine
