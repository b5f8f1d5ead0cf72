#include "connectors/stores/http_client.hpp"

#include <httplib.h>

#include "connectors/contract/uri.hpp"
#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

constexpr time_t kSecondsToConnect = 5;
constexpr time_t kSecondsOfSilence = 60;
constexpr std::size_t kLongestReason = 300;
constexpr int kHttpOk = 200;

}  // namespace

struct HttpClient::Impl {
  explicit Impl(const std::string& whole) : address(whole), client(http_origin(whole)) {}

  void send(httplib::Request request, const ByteConsumer& consume);

  std::string address;
  httplib::Client client;
};

HttpClient::HttpClient(const std::string& address, const std::string& token) {
  impl_ = std::make_unique<Impl>(address);
  impl_->client.set_connection_timeout(kSecondsToConnect);
  impl_->client.set_read_timeout(kSecondsOfSilence);
  impl_->client.set_url_encode(false);
  if (!token.empty()) impl_->client.set_bearer_token_auth(checked_token(token));
}

HttpClient::~HttpClient() = default;

void HttpClient::log_in(const std::string& user, const std::string& password) {
  impl_->client.set_basic_auth(user, password);
}

void HttpClient::get(const std::string& path, const std::map<std::string, std::string>& parameters,
                     const ByteConsumer& consume) {
  httplib::Request request;
  request.method = "GET";
  request.path = path;
  char separator = '?';
  for (const auto& [name, value] : parameters)
    request.path += std::exchange(separator, '&') + name + '=' + duckdb::StringUtil::URLEncode(value);
  impl_->send(std::move(request), consume);
}

void HttpClient::post(const std::string& path, const std::string& type, const std::string& body,
                      const ByteConsumer& consume) {
  httplib::Request request;
  request.method = "POST";
  request.path = path;
  request.body = body;
  request.set_header("Content-Type", type);
  impl_->send(std::move(request), consume);
}

void HttpClient::Impl::send(httplib::Request request, const ByteConsumer& consume) {
  request.path.insert(0, address.substr(http_origin(address).size()));
  int status = 0;
  std::string reason;
  std::exception_ptr failure;
  request.response_handler = [&](const httplib::Response& response) {
    status = response.status;
    return true;
  };
  request.content_receiver = [&](const char* bytes, std::size_t size, std::uint64_t, std::uint64_t) {
    if (status != kHttpOk) return reason.append(bytes, size).size() < kLongestReason;
    try {
      consume({bytes, size});
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  };
  const httplib::Result result = client.send(request);
  if (failure) std::rethrow_exception(failure);
  if (status == 0) throw Unreachable("cannot reach " + address + ": " + httplib::to_string(result.error()));
  const std::string refusal = address + " answered " + std::to_string(status) + ": " +
                              as_utf8(reason.substr(0, std::min(reason.find('\n'), kLongestReason)));
  if (status >= 502) throw Unreachable(refusal);
  if (status != kHttpOk) throw HttpRefusal(refusal, reason);
  if (!result) throw Unreachable("the answer of " + address + " broke off");
}

}  // namespace deltaic::connectors
