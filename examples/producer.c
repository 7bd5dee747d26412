/* One job in C: how far is the corner of an image from its only marked pixel? */
#include <framering/framering.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 48, COLUMNS = 64 };

static void check(framering_status status) {
  if (status != FRAMERING_OK) {
    fprintf(stderr, "%s\n", framering_last_error());
    exit(1);
  }
}

int main(void) {
  const framering_array input = {.size = sizeof input, .dtype = FRAMERING_UINT8, .rank = 2, .shape = {ROWS, COLUMNS}};
  const framering_options options = {.size = sizeof options, .inputs = &input, .input_count = 1};
  framering_channel* channel;
  check(framering_open("distance", &options, &channel));

  uint32_t slot;
  check(framering_acquire(channel, FRAMERING_FOREVER, &slot));
  uint8_t* mask = framering_input_buffer(channel, slot, 0);
  memset(mask, 0, (size_t)ROWS * COLUMNS);
  mask[30 * COLUMNS + 40] = 1;
  check(framering_submit(channel, slot, 0));

  const framering_result* result;
  check(framering_wait(channel, FRAMERING_FOREVER, &result));
  if (result->status != FRAMERING_OK) {
    fprintf(stderr, "%s\n", result->message);
    return 1;
  }
  const float* distances = result->outputs[0]->data;
  printf("the corner is %g pixels away\n", distances[0]);
  check(framering_release(channel, result->slot));
  framering_close(channel);
  return 0;
}
