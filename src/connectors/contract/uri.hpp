// What the URI of a source or a sink names. Mistakes are `InputError`s.
#pragma once

#include <string>

namespace deltaic::connectors {

/// Standard input or output.
inline constexpr const char* kStandardStream = "-";

struct KafkaAddress {
  /// One or more, separated by commas.
  std::string brokers;
  std::string topic;

  std::string to_string() const { return "kafka://" + brokers + "/" + topic; }
};

bool is_http(const std::string& uri);
bool is_kafka(const std::string& uri);
bool is_postgres(const std::string& uri);
/// What precedes `://`, or empty.
std::string scheme_of(const std::string& uri);
/// Whether it has a scheme that only a registered connector can serve.
bool has_other_scheme(const std::string& uri);
/// The scheme, host and port of an HTTP address. A library would take one that it cannot read for this
/// machine, so this refuses it.
std::string http_origin(const std::string& uri);
/// One that is fit for a header.
const std::string& checked_token(const std::string& token);
KafkaAddress kafka_address(const std::string& uri);

/// The form that is stored, which means the same in every working directory: a path is bare and absolute.
std::string absolute_uri(const std::string& uri);
/// For messages: a path inside the working directory is relative to that.
std::string shown_path(const std::string& path);
/// What a query calls a stream: its topic, its folder, or its file without the extensions.
std::string stream_name(const std::string& uri);

}  // namespace deltaic::connectors
