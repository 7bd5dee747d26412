/* A plugin in plain C, for the CPU alone, that uses the parts of the interface that the example leaves out. */
#include <framering/plugin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void* job_of(const framering_plugin_array* array, int job) { return (char*)array->data + job * array->stride; }

/* `echo` has no input, and returns every number of its parameters, with -1 for an absent one. */
static const char* plan_echo(framering_plugin_call* call) {
  framering_plugin_array* output = call->outputs[0];
  output->dtype = (uint32_t)framering_plugin_number(call, "dtype");
  output->rank = 1;
  output->shape[0] = 0;
  for (const framering_plugin_value* const* value = call->params; *value; ++value) {
    output->shape[0] += (*value)->count > 0 ? (int64_t)(*value)->count : 1;
  }
  return NULL;
}

static const char* run_echo(framering_plugin_call* call) {
  for (int job = 0; job < call->jobs; ++job) {
    double* out = job_of(call->outputs[0], job);
    for (const framering_plugin_value* const* value = call->params; *value; ++value) {
      for (size_t i = 0; i < (*value)->count || i == 0; ++i) {
        *out++ = (*value)->count > 0 ? (*value)->numbers[i] : -1;
      }
    }
  }
  return NULL;
}

static const framering_plugin_port echo_outputs[] = {{"numbers", "the parameters"}};
static const framering_plugin_param echo_params[] = {
    {.name = "dtype", .type = FRAMERING_PARAM_INTEGER, .default_value = FRAMERING_PLUGIN_FLOAT64},
    {.name = "depth", .flags = FRAMERING_REQUIRED, .maximum = INFINITY, .unit = "m"},
    {.name = "flip", .type = FRAMERING_PARAM_BOOLEAN, .default_value = 1},
    {.name = "filter", .type = FRAMERING_PARAM_CHOICE, .choices = "nearest|linear|cubic"},
    {.name = "taps", .default_value = 7, .least_items = 2, .most_items = 5},
    {.name = "gain", .flags = FRAMERING_OPTIONAL | FRAMERING_LIVE}};

/* `accumulate` sums, over all jobs so far, the first `length` values plus the optional extra input and bias. */
static int open_channels;
__attribute__((visibility("default"))) int probe_open_channels(void) { return open_channels; }

static const char* plan_accumulate(framering_plugin_call* call) {
  const int64_t length = (int64_t)framering_plugin_number(call, "length");
  if (length > call->inputs[0]->shape[0]) {
    snprintf(call->message, call->message_size, "length is %ld, more than the input holds", (long)length);
    return call->message;
  }
  call->outputs[0]->shape[0] = length;
  call->outputs[1]->rank = 0;
  call->scratch_bytes = (size_t)length * sizeof(int32_t);
  return NULL;
}

static const char* read_bias(framering_plugin_call* call) {
  const int32_t bias = call->resources[0] ? *(const int32_t*)call->resources[0]->data : 0;
  *(int32_t*)call->state = bias;
  return bias < 0 ? "the bias is negative" : NULL;
}

static const char* open_accumulate(framering_plugin_call* call) {
  call->state = malloc(sizeof(int32_t));
  const char* failure = call->state ? read_bias(call) : "out of memory";
  if (failure) {
    free(call->state);
    return failure;
  }
  ++open_channels;
  return NULL;
}

static const char* run_accumulate(framering_plugin_call* call) {
  int32_t* sums = call->scratch;
  for (int job = 0; job < call->jobs; ++job) {
    for (int64_t i = 0; i < call->outputs[0]->shape[0]; ++i) {
      sums[i] += ((int32_t*)job_of(call->inputs[0], job))[i] + *(int32_t*)call->state +
                 (call->inputs[1] ? *(int32_t*)job_of(call->inputs[1], job) : 0);
      if (call->outputs[0]->data) {
        ((int32_t*)job_of(call->outputs[0], job))[i] = sums[i];
      }
    }
    if (call->outputs[1]->data) {
      *(int32_t*)job_of(call->outputs[1], job) = call->jobs;
    }
  }
  return NULL;
}

static void close_accumulate(void* state) {
  free(state);
  --open_channels;
}

#define INT32 FRAMERING_BIT(FRAMERING_PLUGIN_INT32)
static const framering_plugin_port inputs[] = {{"values", "a vector", INT32, FRAMERING_BIT(1)},
                                               {"extra", "one number", INT32, 0, FRAMERING_OPTIONAL}};
static const framering_plugin_port outputs[] = {{"sums", "so far"}, {"batch", "the batch's size"}};
static const framering_plugin_port resources[] = {{"bias", "one number", INT32, 0, FRAMERING_OPTIONAL}};
static const framering_plugin_param params[] = {{"length", "", FRAMERING_PARAM_INTEGER, FRAMERING_LIVE, 2, 1, 100}};

static const framering_plugin_kernel kernels[] = {{.name = "echo",
                                                   .outputs = FRAMERING_LIST(echo_outputs),
                                                   .params = FRAMERING_LIST(echo_params),
                                                   .plan = plan_echo,
                                                   .cpu = run_echo},
                                                  {.name = "accumulate",
                                                   .inputs = FRAMERING_LIST(inputs),
                                                   .outputs = FRAMERING_LIST(outputs),
                                                   .resources = FRAMERING_LIST(resources),
                                                   .params = FRAMERING_LIST(params),
                                                   .flags = FRAMERING_STATEFUL,
                                                   .plan = plan_accumulate,
                                                   .open = open_accumulate,
                                                   .cpu = run_accumulate,
                                                   .resource_changed = read_bias,
                                                   .close = close_accumulate}};

FRAMERING_PLUGIN(kernels)
