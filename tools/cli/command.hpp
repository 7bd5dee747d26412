// A subcommand of `framering`. To add one, write NAME_command.cpp in tools/cli or tools/diagnostics and define in it
//
//     std::unique_ptr<Command> framering::cli::NAME_command();
//
// CMake finds it by that name. An `Error` that it throws is printed and gives exit status 1, a `UsageError` 2.
#pragma once

#include <framering/error.hpp>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace framering::cli {

struct UsageError : Error {
  template <typename... Parts>
  explicit UsageError(const Parts&... parts) : Error(Code::misuse, parts...) {}
};

/// Declares a command's arguments, so that only one file has to compile CLI11. `name` is "--long", "-s,--long" or,
/// for a positional argument, "WORD". `placeholder` stands for the value in the help. A variable's value is its
/// default.
class Arguments {
 public:
  enum Need { optional, required };

  explicit Arguments(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& value, const std::string& help);
  void text(const std::string& name, const std::string& placeholder, std::string& value, const std::string& help,
            Need need = optional);
  /// An option that may be repeated, or the remaining positional arguments.
  void texts(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
             const std::string& help, Need need = optional);
  void choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
              const std::string& help);
  void number(const std::string& name, const std::string& placeholder, double& value, double least, double most,
              const std::string& help);
  void number(const std::string& name, const std::string& placeholder, int& value, int least, int most,
              const std::string& help);
  /// Whole numbers joined by commas.
  void numbers(const std::string& name, const std::string& placeholder, std::vector<int>& values,
               const std::string& help);

 private:
  CLI::App& app_;
};

class Command {
 public:
  virtual ~Command() = default;
  /// One line for the help.
  [[nodiscard]] virtual const char* summary() const = 0;
  virtual void declare(Arguments& arguments) = 0;
  /// Returns the exit status.
  virtual int run() = 0;
};

/// From now on the first SIGINT, SIGTERM or SIGHUP only ends blocking calls and sets `interrupted`; a second kills.
void catch_interrupts();
[[nodiscard]] bool interrupted();
/// If `interrupted`, unwinds to `main`, which then dies of that signal.
void throw_if_interrupted();

}  // namespace framering::cli
