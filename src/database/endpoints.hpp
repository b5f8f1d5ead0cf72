#pragma once

#include "streams/sinks/sink_writer.hpp"
#include "streams/sources/source_reader.hpp"

namespace deltaic::engine {

/// The open sources and sinks of a session, which last from one refresh to the next.
class Connections {
 public:
  explicit Connections(Session& session);

  /// A new one if the object's definition has changed.
  SourceReader& source(const store::Object& source);
  SinkWriter& sink(const store::Object& sink);
  /// Closes those of objects that no longer exist.
  void forget_dropped(const store::Transaction& transaction);

  connectors::Surroundings& surroundings() { return surroundings_; }

 private:
  Session& session_;
  connectors::Surroundings surroundings_;
  std::map<store::ObjectId, std::unique_ptr<SourceReader>> sources_;
  std::map<store::ObjectId, std::unique_ptr<SinkWriter>> sinks_;
};

}  // namespace deltaic::engine
