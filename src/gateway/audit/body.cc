#include "gateway/audit/body.h"

namespace postern::gateway::audit {
namespace {

class CapturingSource final : public Source {
 public:
  CapturingSource(std::unique_ptr<Source> source, std::shared_ptr<Body> copy)
      : source_(std::move(source)), copy_(std::move(copy)) {}

  Task<Result<Bytes>> read() override {
    CO_TRY_ASSIGN(Bytes bytes, co_await source_->read());
    if (copy_->text.size() + bytes.size() > Body::kLargest) {
      *copy_ = {.omission = "it is larger than 256 KiB"};
    }
    if (copy_->omission.empty()) copy_->text += bytes.view();
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return source_->exhausted(); }

 private:
  std::unique_ptr<Source> source_;
  std::shared_ptr<Body> copy_;
};

json::Value* memberOf(json::Value& value, std::string_view key) {
  return value.is_object() ? value.get_object().if_contains(key) : nullptr;
}

void dropManagedFields(json::Value& object) {
  if (json::Value* metadata = memberOf(object, "metadata"); metadata && metadata->is_object()) {
    metadata->get_object().erase("managedFields");
  }
  if (json::Value* items = memberOf(object, "items"); items && items->is_array()) {
    for (json::Value& item : items->get_array()) dropManagedFields(item);
  }
}

}  // namespace

std::shared_ptr<const Body> Body::capture(std::unique_ptr<Source>& source) {
  if (!source) return nullptr;
  auto copy = std::make_shared<Body>();
  source = std::make_unique<CapturingSource>(std::move(source), copy);
  return copy;
}

std::shared_ptr<const Body> Body::omitted(std::string why) {
  return std::make_shared<Body>("", std::move(why));
}

Result<json::Value> Body::toJson(bool omitsManagedFields) const {
  if (!omission.empty()) return fail(Fault::Invalid, "{}", omission);
  // By its bytes, not its headers, with which a client could keep it out of the log.
  if (text.starts_with("k8s")) return fail(Fault::Invalid, "it is protobuf");
  if (text.starts_with("\x1f\x8b")) return fail(Fault::Invalid, "it is compressed");
  auto value = json::parse(text);
  if (!value) return fail(Fault::Invalid, "it is not JSON, or was not read to its end");
  if (omitsManagedFields) dropManagedFields(*value);
  return value;
}

}  // namespace postern::gateway::audit
