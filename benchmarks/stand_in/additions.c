// What the stand-in lacks for this project's programs. Like the rest of it, this computes nothing.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// XLA checks that a constant fits, and dropout's are larger than the stand-in's own megabyte.
int cuModuleGetGlobal_v2(void **address, size_t *size) {
  static const size_t room = 1 << 28;
  static void *constants;
  if (address) *address = constants ? constants : (constants = aligned_alloc(4096, room));
  if (size) *size = room;
  return 0;
}

enum { TYPE_INT64 = 3, TYPE_DESCRIPTOR = 15, TYPE_INT32 = 23, TYPE_CHAR = 24 };
enum { ENGINE_CONFIG_KNOB_CHOICES = 302, ENGINE_KNOB_INFO = 1302 };

// Accepts any graph, so that programs with fused attention compile.
int cudnnBackendGetAttribute(
    void *descriptor, int name, int type, int64_t wanted, int64_t *count, void *values) {
  int is_knobs = name == ENGINE_CONFIG_KNOB_CHOICES || name == ENGINE_KNOB_INFO;
  size_t size = type == TYPE_INT64 ? 8 : type == TYPE_INT32 ? 4 : type == TYPE_CHAR ? 1 : 0;
  // One engine, with no knobs or notes, which needs no workspace and no shared memory.
  if (count) *count = size || (type == TYPE_DESCRIPTOR && !is_knobs);
  if (values && wanted) memset(values, 0, size);
  return 0;
}

// Enough of NCCL for workers to go through the motions of an all-reduce.
int ncclGetUniqueId(char *id) { memset(id, 1, 128); return 0; }
int ncclCommInitRank(void **communicator) { *communicator = malloc(1); return 0; }
int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) { return 0; }
int ncclAllReduce(void) { return 0; }
int ncclCommDestroy(void) { return 0; }
