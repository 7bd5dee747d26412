#include "tests/viewer/desktop.hpp"

#include <X11/Xlib.h>
#include <X11/Xutil.h>
#include <X11/extensions/XTest.h>

#include <csignal>

namespace framering::test {

struct Desktop::Connection {
  ~Connection() {
    if (display != nullptr) {
      XCloseDisplay(display);
    }
  }

  Display* display = nullptr;
  Window window = 0;
};

Desktop::Desktop(int width, int height)
    : server_({"Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", concat(width, "x", height, "x24")}, {},
              folder_ / "log"),
      x_(std::make_unique<Connection>()) {
  // The server picks a free number, and prints it on a line of its own once it is ready.
  const auto ready = [this] {
    std::istringstream log(read_file(folder_ / "log"));
    for (std::string line; std::getline(log, line) && !log.eof();) {
      if (!line.empty() && line.find_first_not_of("0123456789") == std::string::npos) {
        name_ = ":" + line;
      }
    }
    return !name_.empty() || server_.status();
  };
  if (eventually(ready) && !name_.empty()) {
    x_->display = XOpenDisplay(name_.c_str());
  }
  if (x_->display == nullptr) {
    throw Error(Code::unavailable, "Xvfb did not start: ", read_file(folder_ / "log"));
  }
}

Desktop::~Desktop() {
  x_.reset();
  // Unlike a kill, this lets it remove its socket.
  server_.signal(SIGTERM);
  server_.wait();
}

bool Desktop::find_window() {
  Window unused = 0;
  Window* children = nullptr;
  unsigned count = 0;
  XQueryTree(x_->display, DefaultRootWindow(x_->display), &unused, &unused, &children, &count);
  for (const Window child : std::span(children, count)) {
    XWindowAttributes attributes{};
    if (XGetWindowAttributes(x_->display, child, &attributes) != 0 && attributes.map_state == IsViewable) {
      x_->window = child;
    }
  }
  XFree(children);
  return x_->window != 0;
}

std::string Desktop::title() const {
  char* text = nullptr;
  XFetchName(x_->display, x_->window, &text);
  std::string title = text != nullptr ? text : "";
  XFree(text);
  return title;
}

Array Desktop::screenshot() const {
  XWindowAttributes window{};
  XGetWindowAttributes(x_->display, x_->window, &window);
  const int width = std::min(window.width, WidthOfScreen(window.screen) - window.x);
  const int height = std::min(window.height, HeightOfScreen(window.screen) - window.y);
  XImage* image = XGetImage(x_->display, x_->window, 0, 0, width, height, AllPlanes, ZPixmap);
  Array picture(uint8, {height, width, 3});
  auto byte = picture.bytes.begin();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (const unsigned shift : {16, 8, 0}) {
        *byte++ = static_cast<std::byte>(XGetPixel(image, x, y) >> shift);
      }
    }
  }
  XDestroyImage(image);
  return picture;
}

void Desktop::resize(int width, int height) {
  XMoveResizeWindow(x_->display, x_->window, 0, 0, width, height);
  XSync(x_->display, False);
}

void Desktop::point_at(int x, int y) {
  XTestFakeMotionEvent(x_->display, -1, x, y, CurrentTime);
  XSync(x_->display, False);
}

void Desktop::click(Button button) {
  for (const Bool down : {True, False}) {
    XTestFakeButtonEvent(x_->display, static_cast<unsigned>(button), down, CurrentTime);
  }
  XSync(x_->display, False);
}

void Desktop::drag(Button button, int to_x, int to_y) {
  XTestFakeButtonEvent(x_->display, static_cast<unsigned>(button), True, CurrentTime);
  point_at(to_x, to_y);
  XTestFakeButtonEvent(x_->display, static_cast<unsigned>(button), False, CurrentTime);
  XSync(x_->display, False);
}

void Desktop::type(const char* key) {
  for (const Bool down : {True, False}) {
    XTestFakeKeyEvent(x_->display, XKeysymToKeycode(x_->display, XStringToKeysym(key)), down, CurrentTime);
  }
  XSync(x_->display, False);
}

}  // namespace framering::test
