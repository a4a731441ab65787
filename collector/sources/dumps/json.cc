#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/document.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

using Type = Document::Type;

// The handler that nlohmann::json::sax_parse asks for.
class Builder {
 public:
  Builder(size_t file_bytes, Document& document) : file_bytes_(file_bytes), document_(document) {}

  bool null() { return Put(document_.Add(Type::kNull)); }
  bool boolean(bool flag) { return Put(document_.Add(Type::kFlag, flag ? 1 : 0)); }
  bool number_integer(int64_t number) { return Put(document_.Add(Type::kInteger, number)); }
  bool number_unsigned(uint64_t number) {
    return std::in_range<int64_t>(number) ? number_integer(static_cast<int64_t>(number))
                                          : Put(document_.Add(Type::kFraction));
  }
  bool number_float(double number, const std::string&) { return Put(document_.AddReal(number)); }
  bool string(const std::string& text) { return Put(document_.CopyText(text)); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool key(const std::string& text) { return string(text); }
  bool start_object(size_t) { return Open(Type::kMap); }
  bool start_array(size_t) { return Open(Type::kList); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool parse_error(size_t position, const std::string&, const std::exception&) {
    if (position <= file_bytes_ || open_.empty()) {
      throw InputError(fmt::format(
          "is not valid JSON at byte {}; give the file as PyTorch wrote it", position - 1));
    }
    document_.cut_off = true;
    return false;
  }

 private:
  bool Put(Document::Id id) {
    if (open_.empty()) {
      document_.root = id;
    } else {
      document_.Append(open_.back(), {&id, 1});
    }
    return true;
  }

  bool Open(Type type) {
    if (open_.size() == kMaxDepth) RefuseNesting();
    const Document::Id id = document_.Add(type);
    Put(id);
    open_.push_back(id);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  const size_t file_bytes_;
  Document& document_;
  std::vector<Document::Id> open_;
};

}  // namespace

void ParseJson(std::string_view bytes, Document& document) {
  document.Reset(bytes.size());
  Builder builder(bytes.size(), document);
  nlohmann::json::sax_parse(bytes.begin(), bytes.end(), &builder);
}

}  // namespace lockstep::dumps
