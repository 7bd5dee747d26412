/* Feeding a camera SDK that wants all its buffers up front, page-aligned, with padded rows behind a header. The
 * camera fills the ring's own memory, and the device repacks the rows: the CPU copies nothing. */
#include <framering/framering.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 48, COLUMNS = 50, PITCH = 128, HEADER = 64, PAYLOAD = 8192, BUFFERS = 4, FRAMES = 10 };

/* ---- A stand-in for the SDK. It fills whichever queued buffer it likes. */
static unsigned char* camera_buffers[BUFFERS];
static int camera_queued[BUFFERS];

static void camera_announce(uint32_t id, void* memory) { camera_buffers[id] = memory; }
static void camera_queue(uint32_t id) { camera_queued[id] = 1; }

static uint32_t camera_grab(int frame) {
  uint32_t id = (uint32_t)frame * 3 % BUFFERS;
  while (!camera_queued[id]) {
    id = (id + 1) % BUFFERS;
  }
  camera_queued[id] = 0;
  memset(camera_buffers[id], 0xff, PAYLOAD);
  for (int row = 0; row < ROWS; ++row) {
    uint16_t* pixels = (uint16_t*)(camera_buffers[id] + HEADER + row * PITCH);
    for (int column = 0; column < COLUMNS; ++column) {
      pixels[column] = row == 3 * frame && column == 4 * frame ? 1000 : 0;
    }
  }
  return id;
}

/* ---- The producer. */
static void check(framering_status status) {
  if (status != FRAMERING_OK) {
    fprintf(stderr, "%s\n", framering_last_error());
    exit(1);
  }
}

static void queue_free_slots(framering_channel* channel) {
  for (uint32_t slot; framering_acquire(channel, 0, &slot) == FRAMERING_OK;) {
    camera_queue(slot);
  }
}

static void take_result(framering_channel* channel) {
  const framering_result* result;
  check(framering_wait(channel, FRAMERING_FOREVER, &result));
  if (result->status == FRAMERING_OK) {
    printf("frame %d: the corner is %g pixels away\n", (int)result->tag, *(const float*)result->outputs[0]->data);
  } else {
    fprintf(stderr, "frame %d: %s\n", (int)result->tag, result->message);
  }
  check(framering_release(channel, result->slot));
}

int main(void) {
  const framering_array input = {.size = sizeof input,
                                 .dtype = FRAMERING_UINT16,
                                 .rank = 2,
                                 .flags = FRAMERING_HAS_STRIDES,
                                 .shape = {ROWS, COLUMNS},
                                 .strides = {PITCH, sizeof(uint16_t)},
                                 .offset = HEADER,
                                 .bytes = PAYLOAD};
  const framering_options options = {
      .size = sizeof options, .slots = BUFFERS, .inputs = &input, .input_count = 1, .alignment = 4096};
  framering_channel* channel;
  check(framering_open("distance", &options, &channel));
  for (uint32_t slot = 0; slot < BUFFERS; ++slot) {
    camera_announce(slot, framering_input_buffer(channel, slot, 0));
  }

  for (int frame = 1; frame <= FRAMES; ++frame) {
    queue_free_slots(channel);
    check(framering_submit(channel, camera_grab(frame), (uint64_t)frame));
    if (frame > 1) { /* The frame before this one ran while the camera was busy. */
      take_result(channel);
    }
  }
  take_result(channel);
  framering_close(channel);
  return 0;
}
