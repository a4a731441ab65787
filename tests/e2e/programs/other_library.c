// Stands in for an MPI, and for a plug-in of UCC or NVSHMEM.
#ifndef ANSWER
#define ANSWER 0
#endif

int MPI_Init(int* count, char*** words) { return count == 0 && words == 0 ? ANSWER : -1; }

int MPI_Init_thread(int* count, char*** words, int required, int* provided) {
  *provided = required;
  return MPI_Init(count, words);
}

int start(void) {
  int provided = 0;
  const int answer = MPI_Init_thread(0, 0, 3, &provided);
  return provided == 3 ? answer : -1;
}

int ucc_cl_basic, nvshmemi_bootstrap_plugin_init, PyInit__jax;
