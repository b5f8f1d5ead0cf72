#include "connectors/formats/encoding.hpp"

#include <iconv.h>
#include <simdjson.h>

#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

iconv_t open_converter(const std::string& encoding) {
  // What follows a slash would tell iconv to drop or replace characters.
  iconv_t opened = iconv_open("UTF-8", encoding.substr(0, encoding.find('/')).c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) throw InputError("unknown encoding " + encoding);
  return opened;
}

}  // namespace

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes.data(), bytes.size()); }

std::string as_utf8(std::string_view bytes) {
  std::string given(bytes);
  if (is_utf8(bytes)) return given;
  std::string text;
  Transcoder("ISO-8859-1").convert(given, text);
  return text;
}

Transcoder::Transcoder(const std::string& encoding) : converter_(open_converter(encoding), iconv_close) {}

bool Transcoder::convert(std::string& bytes, std::string& out) {
  constexpr std::size_t kMostGrowth = 4;
  char* in = bytes.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = kMostGrowth * in_left;
  out.resize(out.size() + out_left);
  char* next = out.data() + out.size() - out_left;
  const bool is_valid =
      iconv(converter_.get(), &in, &in_left, &next, &out_left) != SIZE_MAX || errno != EILSEQ;
  out.resize(out.size() - out_left);
  bytes.erase(0, bytes.size() - in_left);
  return is_valid;
}

}  // namespace deltaic::connectors
