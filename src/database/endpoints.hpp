#pragma once

#include "streams/sinks/sink_writer.hpp"
#include "streams/sources/source_reader.hpp"

namespace deltaic::database {

/// The open sources and sinks of a database, which last from one refresh to the next.
class Endpoints {
 public:
  explicit Endpoints(streams::Host& host) : host_(host) {}

  /// A new one if the object's definition has changed.
  streams::SourceReader& source(const store::Object& source);
  streams::SinkWriter& sink(const store::Object& sink);
  /// Closes those whose objects are not among these.
  void keep_only(const store::Objects& objects);

  /// A continuous table meets a look-up only once, so before one is created over rows that are there already,
  /// this reads the sources without event time that it names and that have never been read.
  void load_look_ups(store::Transaction& transaction, const std::string& query);

 private:
  streams::Host& host_;
  std::map<store::ObjectId, std::unique_ptr<streams::SourceReader>> sources_;
  std::map<store::ObjectId, std::unique_ptr<streams::SinkWriter>> sinks_;
};

}  // namespace deltaic::database
