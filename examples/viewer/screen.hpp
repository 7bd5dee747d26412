// Puts BGRA pictures, bottom row first, on the current OpenGL 3.0 window.
#pragma once

#define GL_GLEXT_PROTOTYPES
#include <GL/gl.h>

#include <cstdint>
#include <span>

/// Its OpenGL objects end with the context.
class Screen {
 public:
  Screen() {
    GLuint buffer = 0;
    GLuint framebuffer = 0;
    glGenBuffers(1, &buffer);
    glGenTextures(1, &texture_);
    glGenFramebuffers(1, &framebuffer);
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, buffer);
    glBindTexture(GL_TEXTURE_2D, texture_);
    glBindFramebuffer(GL_READ_FRAMEBUFFER, framebuffer);
  }

  /// The pixels go through a pixel buffer: they are free again on return, while the transfer goes on.
  void draw(std::span<const std::uint8_t> pixels, int width, int height) {
    // New storage each time, so that this never waits for the frame before.
    glBufferData(GL_PIXEL_UNPACK_BUFFER, static_cast<GLsizeiptr>(pixels.size()), pixels.data(), GL_STREAM_DRAW);
    if (width == width_ && height == height_) {
      glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, width, height, GL_BGRA, GL_UNSIGNED_BYTE, nullptr);
    } else {
      glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, width, height, 0, GL_BGRA, GL_UNSIGNED_BYTE, nullptr);
      glFramebufferTexture2D(GL_READ_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture_, 0);
      width_ = width;
      height_ = height;
    }
    glViewport(0, 0, width, height);
    glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, GL_COLOR_BUFFER_BIT, GL_NEAREST);
  }

 private:
  GLuint texture_ = 0;
  int width_ = 0;
  int height_ = 0;
};
