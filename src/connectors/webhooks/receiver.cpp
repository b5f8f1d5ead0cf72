#include "connectors/webhooks/receiver.hpp"

#include <httplib.h>
#include <openssl/hmac.h>

#include <thread>

#include <duckdb/common/types/blob.hpp>

#include "connectors/contract/uri.hpp"
#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kFirstPause = 100ms;
constexpr std::chrono::milliseconds kLongestPause = 30s;
constexpr int kAttemptsOfOneRun = 5;
constexpr std::size_t kLongestRefusal = 200;
constexpr std::string_view kBase64Prefix = "whsec_";

std::string key_of(const std::string& secret) try {
  const std::string key = secret.starts_with(kBase64Prefix)
                              ? duckdb::Blob::FromBase64(secret.substr(kBase64Prefix.size()))
                              : secret;
  if (key.size() < 16) throw InputError("a secret must have at least 16 bytes");
  return key;
} catch (const duckdb::Exception&) {
  throw InputError("a secret that starts with whsec_ must go on in base64");
}

}  // namespace

Receiver::Receiver(const SinkSettings& settings, Surroundings& surroundings)
    : surroundings_(surroundings),
      origin_(http_origin(settings.uri)),
      path_(settings.uri.substr(origin_.size()) + resolve_setting("path", settings.path)),
      secret_(key_of(resolve_setting("secret", settings.secret))),
      client_(std::make_unique<httplib::Client>(origin_)) {
  if (!path_.starts_with('/')) path_.insert(0, "/");
  if (!std::ranges::all_of(path_, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("a path must be of printable ASCII, without spaces");
  client_->set_connection_timeout(5s);
  client_->set_read_timeout(15s);
  client_->set_write_timeout(15s);
  client_->set_url_encode(false);
  client_->set_keep_alive(true);
  client_->set_tcp_nodelay(true);
  if (const std::string token = resolve_setting("token", settings.token); !token.empty())
    client_->set_bearer_token_auth(checked_token(token));
}

Receiver::~Receiver() = default;

void Receiver::post(const std::string& id, const std::string& body) {
  std::chrono::milliseconds pause = kFirstPause;
  for (int attempts = 1; const std::optional<Setback> setback = attempt(id, body); ++attempts) {
    const bool is_patient = surroundings_.is_following && !surroundings_.holds_up_others;
    if (!is_patient && (attempts == kAttemptsOfOneRun || setback->asked_pause > 2s))
      throw InputError(setback->cause);
    if (is_patient) surroundings_.note_outage(origin_ + ": " + setback->cause);
    const auto end = std::chrono::steady_clock::now() + std::max(pause, setback->asked_pause);
    for (; std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(20ms))
      surroundings_.check_stop();
    pause = std::min(2 * pause, kLongestPause);
  }
}

std::optional<Receiver::Setback> Receiver::attempt(const std::string& id, const std::string& body) {
  const std::string time = std::to_string(std::time(nullptr));
  httplib::Request request;
  request.method = "POST";
  request.path = path_;
  request.body = body;
  request.headers = {{"Content-Type", "application/json"},
                     {"Idempotency-Key", id},
                     {"Webhook-Id", id},
                     {"Webhook-Timestamp", time},
                     {"Webhook-Signature", "v1," + signature_of(id + '.' + time + '.' + body)}};
  int status = 0;
  std::chrono::seconds asked_pause{};
  std::string answer;
  request.response_handler = [&](const httplib::Response& response) {
    status = response.status;
    asked_pause = std::clamp<std::chrono::seconds>(
        std::chrono::seconds(std::strtol(response.get_header_value("Retry-After").c_str(), nullptr, 10)), 0s,
        1h);
    return true;
  };
  request.content_receiver = [&](const char* bytes, std::size_t size, std::uint64_t, std::uint64_t) {
    return answer.append(bytes, size).size() < kLongestRefusal;
  };
  const httplib::Result result = client_->send(request);
  // The library shows no handler an answer that has no body.
  if (result) status = result->status;
  if (result.error() == httplib::Error::SSLServerVerification)
    throw InputError("its certificate is not trusted; SSL_CERT_FILE names other authorities");
  if (status == 0) return Setback{"cannot reach it: " + httplib::to_string(result.error())};
  if (status / 100 == 2) return std::nullopt;
  const std::string refusal = "it answered " + std::to_string(status);
  if (status / 100 == 3)
    throw InputError(refusal + ", but a sink follows no redirect; give it the final address");
  if (status >= 500 || status == 408 || status == 409 || status == 425 || status == 429)
    return Setback{refusal, asked_pause};
  throw InputError(refusal + ": " + as_utf8(answer.substr(0, std::min(answer.find('\n'), kLongestRefusal))));
}

std::string Receiver::signature_of(const std::string& text) const {
  std::array<unsigned char, 32> digest{};
  HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
       duckdb::const_data_ptr_cast(text.data()), text.size(), digest.data(), nullptr);
  return duckdb::Blob::ToBase64({duckdb::const_char_ptr_cast(digest.data()), digest.size()});
}

}  // namespace deltaic::connectors
