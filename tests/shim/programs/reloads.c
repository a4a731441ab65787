// Makes its calls from beneath each library in turn, which it unloads before it loads the next.
#include <dlfcn.h>

#include "job.h"

static Rank self;

static int reduce(void) { return sum(&self, self.comm, 1); }

static void in_turn(void) {
  self = single_rank();
  for (char** path = arguments; *path != NULL; ++path) {
    void* library = dlopen(*path, RTLD_NOW);
    int (*call)(int (*)(void)) = dlsym(library, "call");
    printf("%p\n", (void*)call);
    for (int i = 0; i < 3; ++i) CHECK(call(reduce));
    CHECK(dlclose(library));
  }
  leave(&self);
}

int main(int argc, char** argv) {
  (void)argc;
  return run_scenario(argv, (Scenario[]){SCENARIO(in_turn), {0}});
}
