#include "connectors/stores/http_client.hpp"

#include <httplib.h>

#include <regex>

#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

constexpr time_t kSecondsToConnect = 5;
constexpr time_t kSecondsOfSilence = 60;
constexpr std::size_t kLongestReason = 300;
constexpr int kHttpOk = 200;

std::size_t start_of_path(const std::string& address) {
  return std::min(address.find('/', address.find("://") + 3), address.size());
}

}  // namespace

struct HttpClient::Impl {
  explicit Impl(const std::string& whole) : address(whole), client(whole.substr(0, start_of_path(whole))) {}

  std::string address;
  httplib::Client client;
};

HttpClient::HttpClient(const std::string& address, const std::string& token) {
  // The library would take any address that it cannot read for this machine.
  static const std::regex kForm(R"(https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[!-~]*)?)");
  if (address.size() > 1000 || !std::regex_match(address, kForm))
    throw InputError(address + " is not of the form http://host:port");
  if (!std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("a token must be of printable ASCII, without spaces");
  impl_ = std::make_unique<Impl>(address);
  impl_->client.set_connection_timeout(kSecondsToConnect);
  impl_->client.set_read_timeout(kSecondsOfSilence);
  impl_->client.set_url_encode(false);
  if (!token.empty()) impl_->client.set_bearer_token_auth(token);
}

HttpClient::~HttpClient() = default;

void HttpClient::get(const std::string& path, const std::map<std::string, std::string>& parameters,
                     const ByteConsumer& consume) {
  std::string target = impl_->address.substr(start_of_path(impl_->address)) + path;
  char separator = '?';
  for (const auto& [name, value] : parameters)
    target += std::exchange(separator, '&') + name + '=' + duckdb::StringUtil::URLEncode(value);
  int status = 0;
  std::string reason;
  std::exception_ptr failure;
  const auto on_head = [&](const httplib::Response& response) {
    status = response.status;
    return true;
  };
  const auto on_body = [&](const char* bytes, std::size_t size) {
    if (status != kHttpOk) return reason.append(bytes, size).size() < kLongestReason;
    try {
      consume({bytes, size});
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  };
  const httplib::Result result = impl_->client.Get(target, httplib::Headers{}, on_head, on_body);
  if (failure) std::rethrow_exception(failure);
  if (status == 0)
    throw Unreachable("cannot reach " + impl_->address + ": " + httplib::to_string(result.error()));
  const std::string refusal = impl_->address + " answered " + std::to_string(status) + ": " +
                              as_utf8(reason.substr(0, std::min(reason.find('\n'), kLongestReason)));
  if (status >= 502) throw Unreachable(refusal);
  if (status != kHttpOk) throw InputError(refusal);
  if (!result) throw Unreachable("the answer of " + impl_->address + " broke off");
}

}  // namespace deltaic::connectors
