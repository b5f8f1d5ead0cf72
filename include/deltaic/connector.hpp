/// Sources, sinks and object stores that a program adds to Deltaic. They move Arrow rows or bytes, and the
/// engine does the rest: exactly once, types, rejects, lag and errors. See docs/connectors.md.
///
/// Any exception fails the refresh of that one source or sink, which is then opened again.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/query.hpp"

namespace deltaic {

/// The other system does not answer now. A job that follows waits for it, if it has answered before.
class DELTAIC_API Unavailable : public InputError {
 public:
  using InputError::InputError;
};

/// What a source gives: a change, or one part of it. A change is committed whole or not at all.
struct SourceChange {
  std::optional<Rows> rows;
  /// Where the source is after this change; never empty. Without one, the next part continues the change.
  std::optional<std::string> position;
  /// The last column is no column of the source, but how often each row is added, or if negative taken away.
  /// If any part of a change is weighted, its first must be.
  bool is_weighted = false;
  /// In a first part: the change has all the rows, in place of those before, and its columns in place of
  /// theirs.
  bool is_whole = false;
  /// How many more records there are to read, if that is known.
  std::uint64_t backlog = 0;
};

/// Threads may take turns with one.
class DELTAIC_API Source {
 public:
  virtual ~Source() = default;

  /// A stream with the columns that the source has now. Its rows are not read.
  virtual Rows schema() = 0;
  /// Finds the present end, and has `next` start after a position that it once gave, or with an empty one at
  /// the beginning.
  virtual void seek(const std::string& position) = 0;
  /// None at that end. The rows of the last one have been read by then.
  virtual std::optional<SourceChange> next() = 0;
};

/// One change of a sink's input. Retractions, and keys that are gone, come first.
struct SinkDelivery {
  /// Greater than that of any earlier change. One that comes again has the same rows.
  std::uint64_t number = 0;
  /// That of the change before it, or zero.
  std::uint64_t after = 0;
  Rows rows;
  /// The last column is `_weight`.
  bool is_weighted = false;
  /// If the sink has the option `key`. The last column is then `_deleted`, and a later row replaces an
  /// earlier one.
  std::vector<std::string> key;
  /// Columns on which the rows of the input are unique, if any are known.
  std::vector<std::string> unique;
  /// For a sink that mirrors: these are all the rows, in place of any that it has.
  bool is_whole = false;
};

/// Making one must change nothing, since that is also done to check a statement.
class DELTAIC_API Sink {
 public:
  virtual ~Sink() = default;

  /// Throws unless the destination can hold the columns of this stream, which has no rows.
  virtual void check(Rows /*schema*/) {}
  /// The number of the last change that the destination has from this writer, or zero. A sink that cannot
  /// tell says none, and may be given a change again.
  virtual std::optional<std::uint64_t> last_completed(const std::string& /*writer*/) { return std::nullopt; }
  /// Stores the change and its number, durably, and both or neither. `writer` is a random name that lasts as
  /// long as the sink's definition.
  virtual void write(const std::string& writer, SinkDelivery delivery) = 0;
};

struct StoredObject {
  std::string uri;
  std::uint64_t size = 0;
  /// Another text whenever the bytes are others, such as an ETag.
  std::string version;
};

/// Objects that are read and written whole, by their URIs. Several threads may call one at once.
class DELTAIC_API ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// The object of this name, or else all below it at any depth. None if there is no such bucket or folder.
  virtual std::optional<std::vector<StoredObject>> list(const std::string& uri) = 0;
  /// Writes all the bytes of one version to a local file, which may exist, and returns which that was: the
  /// given one, or a later one. None if the object is gone.
  virtual std::optional<StoredObject> get(const StoredObject& object, const std::string& file) = 0;
  /// Readers see the old object or the new one, and never a part.
  virtual void put(const std::string& file, const std::string& uri) = 0;
  /// The object need not be there.
  virtual void remove(const std::string& uri) = 0;
};

/// What a name stands for, as the scheme of a URI or as the option `format`. Any of the three may be left
/// out. An `Endpoint` has the options that are not the engine's own, with `env:NAME` looked up.
struct Connector {
  /// What to install to get it. A store remembers that, for processes that lack it.
  std::string package;

  std::function<std::unique_ptr<Source>(const Endpoint&)> source;
  /// Its sources give no retractions, and no whole change but the first. They have `mode = 'append'`.
  bool only_appends = false;

  std::function<std::unique_ptr<Sink>(const Endpoint&)> sink;
  /// Its sinks apply changes to a table, and can replace all its rows. They have `mode = 'mirror'`.
  bool mirrors = false;

  /// Is given a URI in the store. File sources and sinks then work at its scheme.
  std::function<std::unique_ptr<ObjectStore>(const std::string& uri)> objects;
};

/// For all stores of the process, in place of any earlier one. The names of built-in schemes and formats keep
/// their meaning.
DELTAIC_API void register_connector(const std::string& name, Connector connector);
/// `find` hears of a name that is not registered, and may register it.
DELTAIC_API void on_unknown_connector(std::function<void(const std::string& name)> find);

}  // namespace deltaic
