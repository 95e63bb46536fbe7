// libFuzzer's own changes nearly always break a length or a bracket, and so stop at the parser. These keep the syntax.
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace fuzz {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

constexpr std::array<std::string_view, 16> kOddValues{"null",
                                                      "true",
                                                      "\"\"",
                                                      "[]",
                                                      "{}",
                                                      "[[]]",
                                                      "[0]",
                                                      "[-1]",
                                                      "[-2]",
                                                      "[1,1,1,1,1,1,1,1,1]",
                                                      "0.5",
                                                      "1e308",
                                                      "-0.0",
                                                      "\"nan\"",
                                                      "18446744073709551615",
                                                      "[0,4611686018427387904,4611686018427387904]"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

bool is_text(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](char c) { return (c >= ' ' && c <= '~') || c == '\n'; });
}

// The pieces of a text that can be exchanged for one of their kind.
struct Pieces {
  explicit Pieces(std::string_view text) {
    std::vector<size_t> open;
    for (size_t at = 0, end = 1; at < text.size(); at = end++) {
      const char c = text[at];
      if (is_digit(c) || c == '-') {
        while (end < text.size() && is_digit(text[end])) ++end;
        numbers.push_back(text.substr(at, end - at));
      } else if (is_letter(c)) {
        while (end < text.size() && (is_letter(text[end]) || is_digit(text[end]))) ++end;
        words.push_back(text.substr(at, end - at));
      } else if (c == '[' || c == '{' || c == '(') {
        open.push_back(at);
      } else if ((c == ']' || c == '}' || c == ')') && !open.empty()) {
        groups.push_back(text.substr(open.back(), end - open.back()));
        open.pop_back();
      }
    }
  }

  std::vector<std::string_view> numbers;
  std::vector<std::string_view> words;
  std::vector<std::string_view> groups;  // In brackets.
};

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(std::string& bytes) {
    constexpr size_t kNpyHeaderEnd = 128;
    UnknownFieldSet fields;
    if (one_in(12) || bytes.empty()) {
      mutate_bytes(bytes);
    } else if (bytes.starts_with("\x93NUMPY") && bytes.size() >= kNpyHeaderEnd && !one_in(3)) {
      constexpr size_t kStart = 10;
      std::string header = bytes.substr(kStart, kNpyHeaderEnd - kStart);
      mutate_text(header);
      header.resize(kNpyHeaderEnd - kStart, ' ');
      bytes.replace(kStart, header.size(), header);
    } else if (!is_text(bytes) && fields.ParseFromString(bytes) && !fields.empty()) {
      mutate_message(fields);
      fields.SerializeToString(&bytes);
    } else {
      mutate_text(bytes);
    }
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  template <typename List>
  auto any_of(const List& list) {
    return list[below(list.size())];
  }

  // Small, or beside a power of two.
  int64_t odd_number() {
    if (one_in(2)) return static_cast<int64_t>(below(one_in(2) ? 8 : 40)) - 3;
    constexpr std::array<unsigned, 10> kPowers{8, 16, 24, 31, 32, 40, 58, 62, 63, 63};
    const uint64_t number = (uint64_t{1} << any_of(kPowers)) - below(2);
    return static_cast<int64_t>(one_in(4) ? 0 - number : number);
  }

  static void mutate_bytes(std::string& bytes) {
    const size_t size = bytes.size();
    bytes.resize(size + 64);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  void mutate_text(std::string& text) {
    const Pieces pieces(text);
    const auto& kind = one_in(2) ? pieces.numbers : one_in(2) ? pieces.words : pieces.groups;
    if (kind.empty()) return mutate_bytes(text);
    const std::string old(any_of(kind));
    std::string fresh(any_of(kind));
    if (&kind == &pieces.numbers && !one_in(8)) {
      fresh = std::to_string(odd_number());
    } else if (&kind == &pieces.words) {
      if (one_in(2)) mutate_bytes(fresh = old);
    } else if (one_in(2)) {
      fresh = any_of(kOddValues);
    } else if (one_in(2)) {
      fresh = old + "," + old;
    }
    // A size or a name is often stated in several places, which must agree.
    std::vector<size_t> places;
    for (const std::string_view piece : kind) {
      if (piece == old) places.push_back(static_cast<size_t>(piece.data() - text.data()));
    }
    if (!one_in(3)) places = {any_of(places)};
    for (size_t i = places.size(); i-- > 0;) text.replace(places[i], old.size(), fresh);
  }

  // Longer fields are likelier, as they hold more.
  int pick_field(const UnknownFieldSet& fields) {
    std::vector<double> weights(static_cast<size_t>(fields.field_count()), 8);
    for (int i = 0; i < fields.field_count(); ++i) {
      if (fields.field(i).type() != UnknownField::TYPE_LENGTH_DELIMITED) continue;
      weights[static_cast<size_t>(i)] += static_cast<double>(fields.field(i).length_delimited().size()) / 2;
    }
    return std::discrete_distribution<int>(weights.begin(), weights.end())(random_);
  }

  void mutate_message(UnknownFieldSet& fields) {
    const int position = pick_field(fields);
    UnknownField& field = *fields.mutable_field(position);
    const int number = 1 + static_cast<int>(below(20));
    if (one_in(25)) {
      fields.DeleteSubrange(position, 1);
    } else if (one_in(25)) {
      fields.AddField(UnknownField(field));
    } else if (one_in(40)) {
      fields.AddVarint(number, static_cast<uint64_t>(odd_number()));
    } else if (field.type() == UnknownField::TYPE_VARINT) {
      field.set_varint(static_cast<uint64_t>(odd_number()));
    } else if (field.type() == UnknownField::TYPE_FIXED32) {
      constexpr std::array<uint32_t, 6> kOddFloats{0, 1, 0xbf800000, 0x7f7fffff, 0x7f800000, 0x7fc00000};
      field.set_fixed32(any_of(kOddFloats));
    } else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      mutate_field_bytes(*field.mutable_length_delimited());
    }
  }

  // Some hold integers, which become settings of operators.
  void mutate_field_bytes(std::string& bytes) {
    const size_t width = bytes.size() % 8 == 0 && one_in(2) ? 8 : 4;
    const bool may_be_integers = !bytes.empty() && bytes.size() % width == 0 && (bytes[2] == 0 || bytes[2] == '\xff');
    if (!may_be_integers || one_in(4)) return mutate(bytes);
    const int64_t number = odd_number();
    bytes.replace(below(bytes.size() / width) * width, width, reinterpret_cast<const char*>(&number), width);
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::string bytes(data, data + size);
  fuzz::Mutator(seed).mutate(bytes);
  if (bytes.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  std::copy(bytes.begin(), bytes.end(), data);
  return bytes.size();
}
