// Jobs that do awkward things to their own process.
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "job.h"

static Rank after_one_call(void) {
  const Rank r = single_rank();
  CHECK(sum(&r, r.comm, 1));
  result(&r);
  return r;
}

static void forks(void) {
  const Rank r = after_one_call();
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) i % 2 == 0 ? _exit(3) : (void)execlp("true", "true", NULL);
    EXPECT(waitpid(child, NULL, 0), child);
  }
  CHECK(sum(&r, r.comm, 2));
  leave(&r);
}

static void execs(void) {
  after_one_call();
  execlp("sh", "sh", "-c", "read word; exit 5", NULL);
}

static void exits_at_once(void) {
  after_one_call();
  _exit(9);
}

static void aborts(void) {
  after_one_call();
  abort();
}

static void* call_for_ever(void* rank) {
  const Rank* r = rank;
  for (;; usleep(10)) sum(r, r->comm, 1);
  return NULL;
}

static void daemon_thread(void) {
  static Rank r;
  r = after_one_call();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, call_for_ever, &r));
  CHECK(pthread_detach(thread));
  pause_at("calling");
  exit(4);
}

static void* be_a_rank(void* rank) {
  Rank* r = rank;
  use_device(r);
  CHECK(ncclCommInitRank(&r->comm, r->size, r->id, r->rank));
  for (int i = 0; i < 200; ++i) CHECK(sum(r, r->comm, 1));
  EXPECT(result(r), 36);
  leave(r);
  return NULL;
}

static void thread_per_rank(void) {
  Rank ranks[8];
  pthread_t threads[8];
  ncclUniqueId id;
  CHECK(ncclGetUniqueId(&id));
  for (int i = 0; i < 8; ++i) {
    ranks[i] = (Rank){.rank = i, .size = 8, .id = id};
    CHECK(pthread_create(&threads[i], NULL, be_a_rank, &ranks[i]));
  }
  for (int i = 0; i < 8; ++i) CHECK(pthread_join(threads[i], NULL));
}

static void* call_once(void* rank) {
  CHECK(sum(rank, ((Rank*)rank)->comm, 1));
  return NULL;
}

static void short_lived_threads(void) {
  Rank r = single_rank();
  for (int i = 0; i < 600; ++i) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call_once, &r));
    CHECK(pthread_join(thread, NULL));
  }
  leave(&r);
}

// libunwind keeps a pipe of its own.
static int open_descriptors(void) {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  for (struct dirent* entry; (entry = readdir(folder)) != NULL;) {
    char target[64] = "";
    count += readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
             strncmp(target, "pipe:", 5) != 0;
  }
  closedir(folder);
  return count;
}

static volatile sig_atomic_t signals_handled;
static void count_signal(int signal) { signals_handled += signal != 0; }

// It arms after installing its handlers, as a forked child does.
static void own_signals(void) {
  Rank r = fork_ranks(1);
  signal(SIGCHLD, count_signal);
  const int descriptors = open_descriptors();
  CHECK(ncclCommInitRank(&r.comm, 1, r.id, 0));
  CHECK(sum(&r, r.comm, 1));
  EXPECT(open_descriptors(), descriptors);
  EXPECT(waitpid(-1, NULL, WNOHANG | __WALL), -1);
  EXPECT(errno, ECHILD);
  EXPECT(signals_handled, 0);
  for (int signal = 1; signal < SIGSYS; ++signal) {
    struct sigaction action;
    CHECK(sigaction(signal, NULL, &action));
    if (action.sa_handler != SIG_DFL) printf("handled %d\n", signal);
  }
}

static void kills_children(void) {
  pid_t children[2];
  for (int i = 0; i < 2; ++i) {
    if ((children[i] = fork()) == 0) pause();
    CHECK(setpgid(children[i], 0));
  }
  CHECK(kill(children[0], 0));
  CHECK(kill(children[0], SIGTERM));
  CHECK(killpg(children[1], SIGKILL));
  EXPECT(kill(children[0], 1000), -1);
  EXPECT(errno, EINVAL);
  printf("%d %d\n", children[0], children[1]);
  while (wait(NULL) > 0) continue;
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){{"forks", forks},
                                               {"execs", execs},
                                               {"exits_at_once", exits_at_once},
                                               {"aborts", aborts},
                                               {"daemon_thread", daemon_thread},
                                               {"thread_per_rank", thread_per_rank},
                                               {"short_lived_threads", short_lived_threads},
                                               {"own_signals", own_signals},
                                               {"kills_children", kills_children},
                                               {NULL, NULL}});
}
