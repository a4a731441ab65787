#include "viewer/reports/html_report.h"

#include <fmt/core.h>
#include <sodium.h>

#include <array>

#include "viewer/reports/page_data.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

#include "viewer/reports/page_files.inc"

constexpr size_t kMaxPlainTextBytes = 32'000;

std::string Escape(std::string_view text, std::string_view less_than, std::string_view ampersand) {
  std::string escaped;
  for (const char byte : text) {
    escaped += byte == '<' ? less_than : byte == '&' ? ampersand : std::string_view(&byte, 1);
  }
  return escaped;
}

// The page's policy names its own script and style by these, and allows nothing else.
std::string HashOf(std::string_view text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size());
  constexpr int kVariant = sodium_base64_VARIANT_ORIGINAL;
  std::array<char, sodium_base64_ENCODED_LEN(crypto_hash_sha256_BYTES, kVariant)> encoded{};
  return sodium_bin2base64(encoded.data(), encoded.size(), hash.data(), hash.size(), kVariant);
}

}  // namespace

std::string HtmlReport(const Analysis& analysis, TimelineRecorder& recorder, Redactor& redactor) {
  const std::string plain =
      TextReport(analysis.report, analysis.overview).substr(0, kMaxPlainTextBytes);
  return fmt::format(
      fmt::runtime(kPage), fmt::arg("style", kStyle), fmt::arg("style_hash", HashOf(kStyle)),
      fmt::arg("script", kScript), fmt::arg("script_hash", HashOf(kScript)),
      fmt::arg("plain_text", Escape(plain, "&lt;", "&amp;")),
      fmt::arg("data", Escape(PageData(analysis, recorder, redactor), "\\u003c", "&")));
}

}  // namespace lockstep
