#pragma once

#include "streams/sinks/sink_writer.hpp"
#include "streams/sources/database_reader.hpp"
#include "streams/sources/source_reader.hpp"

namespace deltaic::database {

/// The open sources and sinks of a database, which last from one refresh to the next.
class Endpoints {
 public:
  explicit Endpoints(streams::Host& host) : host_(host) {}

  /// A new one if the object's definition has changed.
  streams::SourceReader& source(const store::Object& source);
  streams::SinkWriter& sink(const store::Object& sink);
  /// One round for a source whose settings say that it `reads_database`, and for all others of that database.
  streams::DatabaseReader::Round read_database(store::Transaction& transaction, store::ObjectId source,
                                               bool looks);

  /// Whether some database is to be told of the transaction once it is durable.
  bool concerns_databases(const store::Transaction& transaction);
  /// Tells them how far their sources are, and which are gone. Call with no change that is not durable.
  void settle(store::Transaction& transaction);
  /// Call on a rollback, so that no database keeps anything for it.
  void abandon_reads();

  /// Closes those whose objects are not among these.
  void keep_only(const store::Objects& objects);

  /// A continuous table meets a look-up only once, so before one is created over rows that are there already,
  /// this reads the sources without event time that it names and that have never been read.
  void load_look_ups(store::Transaction& transaction, const std::string& query);

 private:
  streams::Host& host_;
  std::map<store::ObjectId, std::unique_ptr<streams::SourceReader>> sources_;
  std::map<store::ObjectId, std::unique_ptr<streams::SinkWriter>> sinks_;
  /// By the name of their link.
  std::map<std::string, std::shared_ptr<streams::DatabaseReader>> databases_;
  /// Of the definitions when dropped sources were last looked for.
  std::uint64_t released_at_ = 0;
  bool has_seen_links_ = false;
};

}  // namespace deltaic::database
