// A virtual X display of the test's own, with a hand on its mouse and keyboard. It keeps Xlib's macros to one file.
#pragma once

#include <framering/array.hpp>
#include <memory>

#include "tests/support/process.hpp"

namespace framering::test {

class Desktop {
 public:
  enum class Button { left = 1, right = 3, wheel_up = 4, wheel_down = 5 };

  /// Starts Xvfb.
  Desktop(int width, int height);
  ~Desktop();

  /// The value for DISPLAY.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Looks for the one visible window, which the calls below act on.
  bool find_window();
  [[nodiscard]] std::string title() const;
  /// uint8 [height, width, 3], of the part that lies on the screen.
  [[nodiscard]] Array screenshot() const;
  /// Also moves it to the screen's corner, so that its coordinates are the screen's.
  void resize(int width, int height);

  void point_at(int x, int y);
  void click(Button button);
  void drag(Button button, int to_x, int to_y);
  /// By its X name, such as "r" or "Escape".
  void type(const char* key);

 private:
  struct Connection;

  ScratchFolder folder_;
  Process server_;
  std::string name_;
  std::unique_ptr<Connection> x_;
};

}  // namespace framering::test
