#include "wire/protocol/scram.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <duckdb/common/types/blob.hpp>

#include "wire/protocol/refusal.hpp"

namespace deltaic::wire {
namespace {

constexpr int kIterations = 4096;
constexpr std::string_view kPlainMechanism = "SCRAM-SHA-256";
constexpr std::string_view kBoundMechanism = "SCRAM-SHA-256-PLUS";

const unsigned char* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string sha256(std::string_view bytes) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(unsigned_bytes(bytes), bytes.size(), room_in(hash));
  return hash;
}

std::string hmac(std::string_view key, std::string_view bytes) {
  std::string code(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), unsigned_bytes(bytes), bytes.size(),
       room_in(code), nullptr);
  return code;
}

std::string base64(const std::string& bytes) { return duckdb::Blob::ToBase64(duckdb::string_t(bytes)); }

[[noreturn]] void refuse_exchange(const std::string& cause) {
  throw FatalRefusal(state::kProtocolViolation, "the SCRAM exchange failed: " + cause);
}

/// Takes the text up to the next comma.
std::string_view next_part(std::string_view& rest) {
  const std::string_view part = rest.substr(0, rest.find(','));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

}  // namespace

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(room_in(bytes), static_cast<int>(count)) != 1)
    throw Error("the system gives no random bytes");
  return bytes;
}

ScramSecret::ScramSecret(const std::string& password) : salt(random_bytes(16)) {
  std::string salted(SHA256_DIGEST_LENGTH, '\0');
  if (PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), unsigned_bytes(salt),
                        static_cast<int>(salt.size()), kIterations, EVP_sha256(), SHA256_DIGEST_LENGTH,
                        room_in(salted)) != 1)
    throw Error("OpenSSL cannot derive a key from the token");
  stored_key = sha256(hmac(salted, "Client Key"));
  server_key = hmac(salted, "Server Key");
}

std::vector<std::string_view> Scram::mechanisms() const {
  return certificate_hash_.empty() ? std::vector{kPlainMechanism}
                                   : std::vector{kBoundMechanism, kPlainMechanism};
}

std::string Scram::challenge(std::string_view mechanism, std::string_view first) {
  if (std::ranges::count(mechanisms(), mechanism) == 0) refuse_exchange("that mechanism was not offered");
  const bool is_bound = mechanism == kBoundMechanism;
  const std::string_view binding = next_part(first);
  // With `y` the client could bind but saw no offer, so something has removed that.
  if (is_bound ? binding != "p=tls-server-end-point"
               : binding != "n" && (binding != "y" || !certificate_hash_.empty()))
    refuse_exchange("the channel binding does not fit the mechanism");
  if (!next_part(first).empty()) refuse_exchange("a client cannot log in as one user and act as another");
  exchanged_ = first;
  const bool has_name = next_part(first).starts_with("n=");
  const std::string_view nonce = next_part(first);
  if (!has_name || !nonce.starts_with("r=")) refuse_exchange("its first message is malformed");

  const std::string both_nonces = std::string(nonce) + base64(random_bytes(18));
  expected_ = "c=" + base64(std::string(binding) + ",," + (is_bound ? certificate_hash_ : "")) + "," +
              both_nonces + ",";
  const std::string answer = both_nonces + ",s=" + base64(secret_.salt) + ",i=" + std::to_string(kIterations);
  exchanged_ += "," + answer + ",";
  return answer;
}

std::string Scram::verify(std::string_view last) const try {
  const std::size_t before_proof = last.rfind(",p=");
  if (!last.starts_with(expected_) || before_proof == std::string_view::npos)
    refuse_exchange("its last message does not fit the first");
  const std::string signed_text = exchanged_ + std::string(last.substr(0, before_proof));
  const std::string proof(last.substr(before_proof + 3));
  std::string client_key = duckdb::Blob::FromBase64(duckdb::string_t(proof));
  const std::string signature = hmac(secret_.stored_key, signed_text);
  if (client_key.size() != signature.size()) return {};
  std::ranges::transform(client_key, signature, client_key.begin(), std::bit_xor<char>());
  if (CRYPTO_memcmp(sha256(client_key).data(), secret_.stored_key.data(), SHA256_DIGEST_LENGTH) != 0)
    return {};
  return "v=" + base64(hmac(secret_.server_key, signed_text));
} catch (const duckdb::Exception&) {
  refuse_exchange("its proof is not in base 64");
}

}  // namespace deltaic::wire
