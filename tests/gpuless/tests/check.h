// Assertions for the self-test's C programs.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(expression, expected) \
  expect_equal((long)(expression), (long)(expected), #expression, __FILE__, __LINE__)
#define CHECK(call) EXPECT(call, 0)
#define RUN(test) (test(), puts("passed " #test))

static inline void expect_equal(long actual, long expected, const char* expression,
                                const char* file, int line) {
  if (actual == expected) return;
  fprintf(stderr, "%s:%d: %s gave %ld, expected %ld\n", file, line, expression, actual, expected);
  exit(1);
}
