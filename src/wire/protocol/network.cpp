#include "wire/protocol/network.hpp"

#include <poll.h>

#include <asio/ip/tcp.hpp>
#include <asio/ssl.hpp>
#include <asio/write.hpp>

#include "wire/protocol/refusal.hpp"

namespace deltaic::wire {
namespace {

using asio::ip::tcp;

/// Asio's blocking calls have no time limit, so this waits for a socket that does not block.
class TimedStream {
 public:
  // Asio asks for these names.
  using lowest_layer_type = tcp::socket::lowest_layer_type;  // NOLINT(readability-identifier-naming)
  using executor_type = tcp::socket::executor_type;          // NOLINT(readability-identifier-naming)

  explicit TimedStream(tcp::socket given) : socket(std::move(given)) {}

  lowest_layer_type& lowest_layer() { return socket.lowest_layer(); }
  executor_type get_executor() { return socket.get_executor(); }

  std::size_t read_some(const auto& buffers, asio::error_code& error) {
    for (;;) {
      // A client seldom has more to say before it has its answer.
      if (!wait(POLLIN, error)) return 0;
      if (const std::size_t size = socket.read_some(buffers, error); error != asio::error::would_block)
        return size;
    }
  }

  std::size_t write_some(const auto& buffers, asio::error_code& error) {
    for (;;) {
      if (const std::size_t size = socket.write_some(buffers, error); error != asio::error::would_block)
        return size;
      if (!wait(POLLOUT, error)) return 0;
    }
  }

  tcp::socket socket;
  Deadline deadline;

 private:
  bool wait(short event, asio::error_code& error) {
    for (pollfd awaited{socket.native_handle(), event, 0};;) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      if (left.count() <= 0) break;
      if (poll(&awaited, 1, static_cast<int>(std::min<std::int64_t>(left.count(), INT_MAX))) > 0) return true;
    }
    error = asio::error::timed_out;
    return false;
  }
};

void throw_if(const asio::error_code& error) {
  if (error == asio::error::timed_out) throw TimedOut{};
  if (error) throw Disconnected{};
}

}  // namespace

struct Socket::Impl {
  TimedStream plain;
  asio::ssl::context* tls_context;
  std::optional<asio::ssl::stream<TimedStream&>> tls;
};

Socket::Socket(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Socket::Socket(Socket&&) noexcept = default;
Socket::~Socket() = default;

std::size_t Socket::read_some(std::span<char> bytes, Deadline deadline) {
  impl_->plain.deadline = deadline;
  asio::error_code error;
  const asio::mutable_buffer room(bytes.data(), bytes.size());
  const std::size_t size =
      impl_->tls ? impl_->tls->read_some(room, error) : impl_->plain.read_some(room, error);
  throw_if(error);
  return size;
}

void Socket::write(std::string_view bytes, std::chrono::steady_clock::duration patience) {
  while (!bytes.empty()) {
    impl_->plain.deadline = std::chrono::steady_clock::now() + patience;
    asio::error_code error;
    const asio::const_buffer rest(bytes.data(), bytes.size());
    bytes.remove_prefix(impl_->tls ? impl_->tls->write_some(rest, error)
                                   : impl_->plain.write_some(rest, error));
    // Nothing can follow half a message.
    if (error) throw Disconnected{};
  }
}

bool Socket::offers_tls() const { return impl_->tls_context != nullptr && !impl_->tls; }

void Socket::start_tls(Deadline deadline) {
  impl_->plain.deadline = deadline;
  asio::error_code error;
  if (impl_->tls.emplace(impl_->plain, *impl_->tls_context).handshake(asio::ssl::stream_base::server, error))
    throw Disconnected{};
}

std::string Socket::certificate_hash() const {
  if (!impl_->tls) return {};
  X509* certificate = SSL_get_certificate(impl_->tls->native_handle());
  int hash = NID_undef;
  X509_get_signature_info(certificate, &hash, nullptr, nullptr, nullptr);
  const EVP_MD* method = hash == NID_md5 || hash == NID_sha1 ? EVP_sha256() : EVP_get_digestbynid(hash);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (method != nullptr) X509_digest(certificate, method, digest.data(), &size);
  return {digest.begin(), digest.begin() + size};
}

int Socket::descriptor() const { return impl_->plain.socket.native_handle(); }

bool Socket::has_hung_up() const {
  pollfd state{descriptor(), POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

void Socket::shut_down(bool writes_too) const { shutdown(descriptor(), writes_too ? SHUT_RDWR : SHUT_RD); }

struct Port::Impl {
  asio::io_context context;
  tcp::acceptor acceptor{context};
  std::optional<asio::ssl::context> tls;
};

Port::Port(const std::string& host, int port, const std::filesystem::path& certificate,
           const std::filesystem::path& key)
    : impl_(std::make_unique<Impl>()) {
  if (!certificate.empty()) {
    asio::ssl::context& tls = impl_->tls.emplace(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
    asio::error_code error;
    if (tls.use_certificate_chain_file(certificate, error) ||
        tls.use_private_key_file(key, asio::ssl::context::pem, error))
      throw InputError("cannot use the certificate " + certificate.string() + " with the key " +
                       key.string() + ": " + error.message());
  }
  try {
    const tcp::endpoint place =
        *tcp::resolver(impl_->context).resolve(host, std::to_string(port), tcp::resolver::passive).begin();
    impl_->acceptor = tcp::acceptor(impl_->context, place);
    impl_->acceptor.non_blocking(true);
    fcntl(descriptor(), F_SETFD, FD_CLOEXEC);
  } catch (const asio::system_error& error) {
    throw InputError("cannot listen at " + host + " port " + std::to_string(port) + ": " +
                     error.code().message());
  }
}

Port::~Port() = default;

int Port::number() const { return impl_->acceptor.local_endpoint().port(); }

int Port::descriptor() const { return impl_->acceptor.native_handle(); }

std::optional<Socket> Port::accept() {
  asio::error_code error;
  tcp::socket socket = impl_->acceptor.accept(error);
  if (error || socket.non_blocking(true, error)) return std::nullopt;
  fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
  socket.set_option(tcp::no_delay(true), error);
  socket.set_option(tcp::socket::keep_alive(true), error);
  return Socket(
      std::make_unique<Socket::Impl>(TimedStream(std::move(socket)), impl_->tls ? &*impl_->tls : nullptr));
}

}  // namespace deltaic::wire
