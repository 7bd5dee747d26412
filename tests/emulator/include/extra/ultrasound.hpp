// Half-precision intrinsics that only the ultrasound kernels use.
#pragma once

#include "../cuda_fp16.h"

inline __half2 __hsub2_sat(__half2 a, __half2 b) {
  const __half2 difference = a - b;
  return {__saturatef(difference.x), __saturatef(difference.y)};
}
