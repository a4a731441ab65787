// Preloaded, it makes writes to the folder "t" hang for as long as the file "hung" exists.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void HangIfInFolder(const char* path) {
  const char* name = strrchr(path, '/');
  if (name == NULL || (strcmp(name, "/t") != 0 && strstr(path, "/t/") == NULL)) return;
  while (access("hung", F_OK) == 0) usleep(20000);
}

ssize_t write(int file, const void* bytes, size_t size) {
  char link[64];
  char path[1024] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0) HangIfInFolder(path);
  return syscall(SYS_write, file, bytes, size);
}

int mkdir(const char* path, mode_t mode) {
  HangIfInFolder(path);
  return (int)syscall(SYS_mkdir, path, mode);
}
