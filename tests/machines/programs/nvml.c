// A stand-in for NVML with two GPUs, compiled against the real header. It plays what the files in
// the folder NVML_STATE say. GPU 1 runs the process in "pid", and "lost" is about that GPU too.
//   hang         nvmlInit never returns, or any later reading does
//   xid          "GPU XID", which each process gets once as an event
//   ecc, reasons GPU 1's uncorrected errors and throttle reasons
#include <nvml.h>
#include <stdio.h>
#include <unistd.h>

#ifndef NVML_STATE
#define NVML_STATE "."
#endif

struct nvmlDevice_st {
  int is_registered;
};
static struct nvmlDevice_st gpus[2];

static int Read(const char* name, unsigned long long* first, unsigned long long* second) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", NVML_STATE, name);
  FILE* file = fopen(path, "r");
  *first = *second = 0;
  if (file == NULL) return 0;
  const int found = fscanf(file, "%llu %llu", first, second);
  fclose(file);
  return found > 0;
}

static unsigned long long Number(const char* name) {
  unsigned long long first, second;
  Read(name, &first, &second);
  return first;
}

static nvmlReturn_t Answer(nvmlDevice_t gpu, const char* name, unsigned long long* value) {
  while (Number("hang")) pause();
  if (gpu == &gpus[1] && Number("lost")) return NVML_ERROR_GPU_IS_LOST;
  *value = gpu == &gpus[1] ? Number(name) : 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) {
  while (Number("hang")) pause();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* gpu) {
  *gpu = &gpus[index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = (nvmlEventSet_t)gpus;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t gpu, unsigned long long types,
                                      nvmlEventSet_t set) {
  gpu->is_registered = types == nvmlEventTypeXidCriticalError && set == (nvmlEventSet_t)gpus;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event, unsigned timeout) {
  static int has_told;
  unsigned long long gpu, xid;
  (void)set, (void)timeout;
  if (has_told || !Read("xid", &gpu, &xid) || !gpus[gpu].is_registered) {
    // The end of a reading, which a test may wait for.
    char path[4096];
    snprintf(path, sizeof path, "%s/read-%d", NVML_STATE, getpid());
    FILE* file = fopen(path, "w");
    if (file != NULL) fclose(file);
    return NVML_ERROR_TIMEOUT;
  }
  has_told = 1;
  *event = (nvmlEventData_t){&gpus[gpu], nvmlEventTypeXidCriticalError, xid, ~0U, ~0U};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t gpu, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
  *count = gpu == &gpus[1] ? 2 : 0;
  for (unsigned i = 0; i < *count; ++i)
    processes[i] = (nvmlProcessInfo_t){.pid = i == 0 ? 1 : Number("pid")};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long* reasons) {
  return Answer(gpu, "reasons", reasons);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t gpu, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long* count) {
  if (type != NVML_MEMORY_ERROR_TYPE_UNCORRECTED || counter != NVML_VOLATILE_ECC)
    return NVML_ERROR_INVALID_ARGUMENT;
  return Answer(gpu, "ecc", count);
}
