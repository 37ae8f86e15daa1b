// SPDX-License-Identifier: MIT
// A library for burn.c, in C++.
namespace shop {
template <typename T> struct Cart {
  __attribute__((noinline)) static void total(T turns) {
    while (turns--)
      __asm__ volatile("" ::: "memory");
  }
};
} // namespace shop

extern "C" void in_library(long turns) { shop::Cart<long>::total(turns); }
