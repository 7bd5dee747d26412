// A parameter's value: nothing, a truth value, a number, a text or a list of values.
#pragma once

#include <framering/error.hpp>
#include <initializer_list>
#include <map>
#include <ostream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace framering {

class Value {
 public:
  enum class Kind { none, boolean, number, text, list };

  Value() = default;
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Value(T number)
      : kind_(std::is_same_v<T, bool> ? Kind::boolean : Kind::number), number_(static_cast<double>(number)) {}
  Value(const char* text) : kind_(Kind::text), text_(text) {}
  Value(std::string text) : kind_(Kind::text), text_(std::move(text)) {}
  Value(std::initializer_list<Value> items) : kind_(Kind::list), items_(items) {}
  template <typename T>
  Value(const std::vector<T>& items) : kind_(Kind::list), items_(items.begin(), items.end()) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::none; }
  [[nodiscard]] bool boolean() const { return number_ != 0; }
  [[nodiscard]] double number() const { return number_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<Value>& items() const { return items_; }

  /// Every number within, in order.
  [[nodiscard]] std::vector<double> numbers() const {
    std::vector<double> flat;
    append_numbers(flat);
    return flat;
  }

  bool operator==(const Value& other) const {
    return kind_ == other.kind_ && number_ == other.number_ && text_ == other.text_ && items_ == other.items_;
  }

 private:
  void append_numbers(std::vector<double>& flat) const {
    if (kind_ == Kind::number || kind_ == Kind::boolean) {
      flat.push_back(number_);
    }
    for (const Value& item : items_) {
      item.append_numbers(flat);
    }
  }

  Kind kind_ = Kind::none;
  double number_ = 0;
  std::string text_;
  std::vector<Value> items_;
};

/// Values by key. A key is `name`, or `stage.name` to address one stage.
using Params = std::map<std::string, Value, std::less<>>;

/// Writes the value for a person to read, much as TOML has it.
inline std::ostream& operator<<(std::ostream& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      return out << "nothing";
    case Value::Kind::boolean:
      return out << (value.boolean() ? "true" : "false");
    case Value::Kind::number:
      return out << value.number();
    case Value::Kind::text:
      return out << '"' << value.text() << '"';
    case Value::Kind::list:
      break;
  }
  out << '[';
  for (const Value& item : value.items()) {
    out << (&item == value.items().data() ? "" : ", ") << item;
  }
  return out << ']';
}

}  // namespace framering
