#include "nccl/member.h"

#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace gpuless {

void Member::identify(int device) {
  char host_name[256] = "";
  gethostname(host_name, sizeof host_name - 1);
  const char* const host_id = std::getenv("NCCL_HOSTID");
  host_hash = std::hash<std::string>{}(host_id ? host_id : host_name);
  cuDeviceGetAttribute(&bus_id, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
  process = getpid();
}

bool Member::is_gone() const {
  if (freed) return true;
  // Not kill(), to which a process that nobody has waited for is still there.
  std::FILE* const sizes =
      std::fopen(("/proc/" + std::to_string(process) + "/statm").c_str(), "re");
  if (!sizes) return true;
  const int first_digit = std::fgetc(sizes);
  std::fclose(sizes);
  return first_digit == '0' || first_digit == EOF;
}

}  // namespace gpuless
