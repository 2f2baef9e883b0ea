// What an x86 processor can run. It is asked directly: `__builtin_cpu_supports` needs a run-time
// library that clang does not link on Windows.
#pragma once

#include "base/bits.hpp"

#ifdef __x86_64__
namespace lexel {

struct X86Features {
  bool avx2 = false, avx512 = false;  // each with all the extensions that its file is built for
};

inline X86Features x86_features() {
  u32 a, b, c, d;
  const auto cpuid = [&](u32 leaf) {
    asm volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0));
  };
  const auto all = [](u32 value, auto... bits) { return ((value >> bits & 1) && ...); };

  if (cpuid(0), a < 7) return {};
  if (cpuid(1), !all(c, /*POPCNT*/ 23, /*OSXSAVE*/ 27, /*AVX*/ 28)) return {};
  u32 saved;  // the registers that the operating system saves
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  cpuid(7);
  const bool avx2 = all(saved, /*XMM*/ 1, /*YMM*/ 2) && all(b, /*BMI*/ 3, /*AVX2*/ 5, /*BMI2*/ 8);
  return {avx2, avx2 && all(saved, /*masks*/ 5, /*ZMM*/ 6, 7) &&
                    all(b, /*F*/ 16, /*DQ*/ 17, /*BW*/ 30, /*VL*/ 31) &&
                    all(c, /*VBMI*/ 1, /*VBMI2*/ 6)};
}

}  // namespace lexel
#endif
