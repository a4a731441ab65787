// One-rank jobs for the tests to disturb.
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "job.h"

// Each argument is a number of calls, or a word to pause at. A number with "v" varies the counts.
static void steps(void) {
  const Rank r = single_rank();
  size_t varied = 0;
  for (char** step = arguments; *step != NULL; ++step) {
    char* suffix;
    const long calls = strtol(*step, &suffix, 10);
    if (calls == 0) pause_at(*step);
    for (long i = 0; i < calls; ++i) CHECK(sum(&r, r.comm, *suffix == 'v' ? ++varied : 1));
  }
  printf("sum %d\n", result(&r));
  leave(&r);
  exit(7);
}

// Makes a new communicator and a call from a new site in the middle of a flood.
static void flood(void) {
  const Rank r = single_rank();
  CHECK(sum(&r, r.comm, 1));
  pause_at("ready");
  const Rank second = single_rank();
  for (int i = 0; i < 100000; ++i) CHECK(sum(&second, second.comm, 2));
  CHECK(sum(&r, r.comm, 3));
  pause_at("flooded");
}

// Counts in a file the calls that have returned, until it is killed.
static void until_killed(void) {
  const int fd = open(arguments[0], O_RDWR);
  volatile uint64_t* returned = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  const Rank r = single_rank();
  puts("running");
  for (;;) {
    CHECK(sum(&r, r.comm, 1));
    if (++*returned % 8 == 0) usleep(1);
  }
}

static void use_up_descriptors(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
  while (open("/dev/null", O_RDONLY) >= 0) continue;
}

static void no_descriptors_later(void) {
  const Rank r = single_rank();
  use_up_descriptors();
  CHECK(sum(&r, r.comm, 1));
  printf("sum %d\n", result(&r));
  _exit(7);
}

// A forked child arms at its first communicator.
static void no_descriptors_to_arm(void) {
  Rank r = fork_ranks(1);
  use_up_descriptors();
  CHECK(ncclCommInitRank(&r.comm, 1, r.id, 0));
  CHECK(sum(&r, r.comm, 1));
  puts("done");
  _exit(0);
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){{"steps", steps},
                                               {"flood", flood},
                                               {"until_killed", until_killed},
                                               {"no_descriptors_later", no_descriptors_later},
                                               {"no_descriptors_to_arm", no_descriptors_to_arm},
                                               {NULL, NULL}});
}
