/* Draws the pictures that acquire.cpp publishes, in the terminal. Usage: show [PICTURES] */
#include <framering/framering.h>
#include <stdio.h>
#include <stdlib.h>

static void draw(const framering_array* field) {
  static const char shades[] = "#*+=-:. ";
  const float* distance = field->data;
  for (int64_t row = 0; row < field->shape[0]; ++row) {
    for (int64_t column = 0; column < field->shape[1]; ++column, ++distance) {
      const int shade = *distance < 0 ? 0 : *distance < 12 ? 1 + (int)(*distance / 2) : 7;
      printf("%c%c", shades[shade], shades[shade]);
    }
    putchar('\n');
  }
}

int main(int argc, char** argv) {
  const long pictures = argc > 1 ? strtol(argv[1], NULL, 10) : -1;
  framering_subscription* subscription;
  framering_status status = framering_subscribe(NULL, "field", &subscription);
  for (long shown = 0; status == FRAMERING_OK && shown != pictures; ++shown) {
    const framering_result* result;
    status = framering_subscription_wait(subscription, FRAMERING_FOREVER, &result);
    if (status == FRAMERING_OK) {
      printf("\033[H\033[Jframe %lu, %lu missed\n", (unsigned long)result->tag, (unsigned long)result->missed);
      draw(result->outputs[0]);
    }
  }
  if (status != FRAMERING_OK) {
    fprintf(stderr, "%s\n", framering_last_error());
  }
  framering_unsubscribe(subscription);
  return status != FRAMERING_OK;
}
