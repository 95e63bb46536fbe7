#include "libconvert/formats/ge/encodings.h"

#include <fmt/core.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/strutil.h>
#include <google/protobuf/text_format.h>

#include <limits>

#include "libconvert/formats/decode.h"
#include "libconvert/support/files.h"

namespace msconv::ge_format {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

[[noreturn]] void refuse_at(const std::string& path, Location where, std::string_view cause) {
  throw Error(printable(
      fmt::format("{}:{}:{}: the GE graph is damaged or truncated: {}", path, where.line, where.column, cause)));
}

ge_ir::ModelDef from_binary(const std::string& path) {
  OpenFile file(path);
  ge_ir::ModelDef model;
  if (file.size() > uint64_t{std::numeric_limits<int>::max()}) {
    throw Error(path + ": a GE model holds less than 2 GiB; save its weights as external files");
  }
  if (!decode_message(file, path, FileMessage::GeModel, model)) {
    throw Error(path + ": the GE file is damaged or truncated: its protobuf messages cannot be decoded");
  }
  return model;
}

// Warnings are about the fields that our schema leaves out.
class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, pb::io::ColumnNumber column, const std::string& message) override {
    if (!cause.empty()) return;
    where = {line + 1, column + 1};
    cause = message;
  }

  Location where;
  std::string cause;
};

void parse_text(const std::string& path, const std::string& text, pb::Message& message) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxJsonDepth);
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text, &message)) refuse_at(path, error.where, error.cause);
}

ge_ir::ModelDef from_text(const std::string& path) {
  std::string text = read_file(path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.find("op_type: \"") != std::string::npos) {
    throw ForeignFile(path +
                      ": the file is ONNX's text form, such as a ge_onnx dump for viewers, which is unsupported; give "
                      "the ge_proto file of the same stage, or a binary model");
  }
  require_text_message_limits(text, path);
  ge_ir::ModelDef model;
  parse_text(path, text, model);
  if (model.graph().empty()) parse_text(path, text, *model.add_graph());
  return model;
}

// ATC's JSON has the schema's names. Unlike protobuf's own, it has plain text for bytes and numbers for int64. A
// tensor's elements, which ATC leaves out, are in base64.
bool holds_elements(const Field& field) { return field.name() == "data"; }

void read_message(const Json& json, pb::Message& message);

void read_value(const Json& json, const Field* field, pb::Message& message) {
  const pb::Reflection& access = *message.GetReflection();
  const auto store = [&](auto add, auto set, auto value) {
    (access.*(field->is_repeated() ? add : set))(&message, field, std::move(value));
  };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return read_message(
          json, *(field->is_repeated() ? access.AddMessage(&message, field) : access.MutableMessage(&message, field)));
    case Field::CPPTYPE_INT64:
      return store(&pb::Reflection::AddInt64, &pb::Reflection::SetInt64, json.as_int());
    case Field::CPPTYPE_FLOAT:
      return store(&pb::Reflection::AddFloat, &pb::Reflection::SetFloat, static_cast<float>(number_of(json)));
    case Field::CPPTYPE_BOOL:
      return store(&pb::Reflection::AddBool, &pb::Reflection::SetBool, json.as_bool());
    case Field::CPPTYPE_STRING: {
      std::string bytes = json.as_string();
      if (holds_elements(*field) && !pb::Base64Unescape(json.as_string(), &bytes)) {
        throw JsonError(json.where, "a tensor's data is not base64");
      }
      return store(&pb::Reflection::AddString, &pb::Reflection::SetString, std::move(bytes));
    }
    case Field::CPPTYPE_ENUM: {
      const pb::EnumValueDescriptor* value = field->enum_type()->FindValueByName(json.as_string());
      if (value == nullptr) throw JsonError(json.where, fmt::format("{} is no known {}", excerpt(json), field->name()));
      return access.SetEnum(&message, field, value);
    }
    default:
      return;  // The model's version, which nothing reads.
  }
}

void read_message(const Json& json, pb::Message& message) {
  for (const auto& [name, value] : json.as_object()) {
    const Field* field = message.GetDescriptor()->FindFieldByName(name);
    if (field == nullptr || value.is_null()) continue;
    if (!field->is_repeated()) {
      read_value(value, field, message);
      continue;
    }
    for (const Json& item : value.as_array()) read_value(item, field, message);
  }
}

ge_ir::ModelDef from_json(const std::string& path) {
  ge_ir::ModelDef model;
  try {
    read_message(parse_json(read_file(path)), model);
  } catch (const JsonError& error) {
    refuse_at(path, error.where, error.what());
  }
  return model;
}

Json json_of(const pb::Message& message);

// `index` counts only in a repeated field.
Json json_of(const pb::Message& message, const Field* field, int index) {
  const pb::Reflection& access = *message.GetReflection();
  const bool is_list = field->is_repeated();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return json_of(is_list ? access.GetRepeatedMessage(message, field, index) : access.GetMessage(message, field));
    case Field::CPPTYPE_INT64:
      return is_list ? access.GetRepeatedInt64(message, field, index) : access.GetInt64(message, field);
    case Field::CPPTYPE_FLOAT:
      return double{is_list ? access.GetRepeatedFloat(message, field, index) : access.GetFloat(message, field)};
    case Field::CPPTYPE_BOOL:
      return is_list ? access.GetRepeatedBool(message, field, index) : access.GetBool(message, field);
    case Field::CPPTYPE_STRING: {
      std::string bytes = is_list ? access.GetRepeatedString(message, field, index) : access.GetString(message, field);
      if (!holds_elements(*field)) return bytes;
      std::string encoded;
      pb::Base64Escape(bytes, &encoded);
      return encoded;
    }
    case Field::CPPTYPE_ENUM:
      return access.GetEnum(message, field)->name();
    default:
      return int64_t{access.GetUInt32(message, field)};
  }
}

Json json_of(const pb::Message& message) {
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Json::Object members;
  for (const Field* field : fields) {
    if (!field->is_repeated()) {
      members.emplace_back(field->name(), json_of(message, field, 0));
      continue;
    }
    Json::Array items(static_cast<size_t>(message.GetReflection()->FieldSize(message, field)));
    for (size_t i = 0; i < items.size(); ++i) items[i] = json_of(message, field, static_cast<int>(i));
    members.emplace_back(field->name(), std::move(items));
  }
  return members;
}

}  // namespace

ge_ir::GraphDef decode_graph(const std::string& path, Encoding encoding) {
  ge_ir::ModelDef model = encoding == Encoding::Binary ? from_binary(path)
                          : encoding == Encoding::Text ? from_text(path)
                                                       : from_json(path);
  if (model.graph().empty() || model.graph(0).op().empty()) {
    throw ForeignFile(path + ": the file looks like a GE model, but holds no graph with operators");
  }
  return std::move(*model.mutable_graph(0));
}

std::string encode_as_text(const ge_ir::ModelDef& model, Encoding encoding) {
  if (encoding == Encoding::Json) return to_text(json_of(model), 1) + "\n";
  std::string text;
  pb::TextFormat::PrintToString(model, &text);
  return text;
}

}  // namespace msconv::ge_format
