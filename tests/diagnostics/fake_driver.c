/* Stands in for NVML, for the CUDA driver, and for a profiler that listens to NVTX. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { not_supported = 3, not_found = 6 };

static int answer(unsigned* out, unsigned value) {
  *out = value;
  return 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, const char** card) {
  *card = "the card";
  return strcmp(uuid, "GPU-fake") == 0 ? 0 : not_found;
}
int nvmlDeviceGetMemoryInfo(void* card, unsigned long long* total_free_used) {
  (void)card;
  memcpy(total_free_used, (unsigned long long[]){8000, 5000, 3000}, 3 * sizeof *total_free_used);
  return 0;
}
int nvmlDeviceGetUtilizationRates(void* card, unsigned* percent) { return card ? answer(percent, 25) : not_found; }
int nvmlDeviceGetTemperature(void* card, int sensor, unsigned* degrees) {
  return card && sensor == 0 ? answer(degrees, 91) : not_found;
}
int nvmlDeviceGetPowerUsage(void* card, unsigned* milliwatts) {
  answer(milliwatts, 1);
  return card ? not_supported : not_found;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void* card, unsigned long long* idle_and_hot) {
  *idle_and_hot = 0x41;
  return card ? 0 : not_found;
}

int cuInit(unsigned flags) { return (int)flags; }
int cuDriverGetVersion(unsigned* version) { return answer(version, 12020); }
int cuDeviceGetCount(unsigned* count) { return answer(count, 1); }
int cuDeviceGet(unsigned* device, unsigned index) { return answer(device, index); }
int cuDeviceGetAttribute(unsigned* value, int attribute, int device) {
  return device + answer(value, attribute == 75 ? 8 : 6);
}
int cuDeviceGetName(char* name, int room, int device) { return snprintf(name, (size_t)room, "Fake %d", device) < 0; }
int cuDeviceGetPCIBusId(char* id, int room, int device) {
  return snprintf(id, (size_t)room, "0000:0A:00.%d", device) < 0;
}

static int push_range(const char* name) { return fprintf(stderr, "<%s>", name); }
static int pop_range(void) { return fprintf(stderr, "</>"); }

/* The numbers are those of nvtxTypes.h. */
int InitializeInjectionNvtx2(const void* (*export_table)(uint32_t id)) {
  enum { callbacks_table = 1, core_module = 1, range_push_a = 9, range_pop = 11 };
  typedef void (*Function)(void);
  const struct {
    size_t size;
    int (*functions_of)(int module, Function*** table, unsigned* count);
  }* callbacks = export_table(callbacks_table);
  Function** table = NULL;
  unsigned count = 0;
  if (!callbacks->functions_of(core_module, &table, &count)) {
    return 0;
  }
  *table[range_push_a] = (Function)push_range;
  *table[range_pop] = (Function)pop_range;
  return 1;
}
