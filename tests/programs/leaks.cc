// SPDX-License-Identifier: MIT
// Like "leaks leak 20", with new and delete.
#include <iostream>
#include <string>

#define KEEP(block) asm volatile("" : : "r"(block) : "memory")

__attribute__((noinline)) void remember() {
  KEEP(new char[8192]);
}

__attribute__((noinline)) void scratch() {
  char *buffer = new char[819200];

  KEEP(buffer);
  delete[] buffer;
}

// A probe on the return of "new" would turn this into an abort.
__attribute__((noinline)) void ask_too_much() {
  try {
    KEEP(::operator new(size_t{1} << 60));
  } catch (const std::bad_alloc &) {
  }
}

int main() {
  for (std::string line;
       std::cout << "ready" << std::endl && std::getline(std::cin, line);) {
    ask_too_much();
    for (int i = 0; i < 20; i++) {
      remember();
      scratch();
    }
  }
}
