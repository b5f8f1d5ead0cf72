#pragma once

#include "streams/sinks/sink_writer.hpp"
#include "streams/sources/source_reader.hpp"

namespace deltaic::database {

/// The open sources and sinks of a session, which last from one refresh to the next.
class Connections {
 public:
  explicit Connections(Connection& connection);

  /// A new one if the object's definition has changed.
  streams::SourceReader& source(const store::Object& source);
  streams::SinkWriter& sink(const store::Object& sink);
  /// Closes those of objects that no longer exist.
  void forget_dropped(const store::Transaction& transaction);

  connectors::Surroundings& surroundings() { return surroundings_; }

 private:
  Connection& connection_;
  connectors::Surroundings surroundings_;
  std::map<store::ObjectId, std::unique_ptr<streams::SourceReader>> sources_;
  std::map<store::ObjectId, std::unique_ptr<streams::SinkWriter>> sinks_;
};

}  // namespace deltaic::database
