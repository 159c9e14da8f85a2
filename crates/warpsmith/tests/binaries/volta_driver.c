/* A stand-in for the CUDA driver, with one sm_70 GPU that does nothing. Its linker names its inputs,
 * and gives the file linked.cubin. */
#include <stdio.h>
#include <string.h>

#define NOTHING(name) int name(void) { return 0; }
#define HANDLE(name) int name(void **handle) { *handle = handle; return 0; }

NOTHING(cuInit) NOTHING(cuGetErrorString) NOTHING(cuDeviceGet) NOTHING(cuCtxGetDevice)
NOTHING(cuCtxDestroy_v2) NOTHING(cuCtxSetCurrent) NOTHING(cuCtxSetLimit) NOTHING(cuMemFree_v2)
NOTHING(cuCtxPushCurrent_v2) NOTHING(cuCtxPopCurrent_v2) NOTHING(cuLinkCreate_v2) NOTHING(cuLinkDestroy)
NOTHING(cuMemcpyHtoD_v2) NOTHING(cuMemcpyDtoH_v2) NOTHING(cuModuleUnload) NOTHING(cuModuleGetGlobal_v2)
NOTHING(cuFuncSetAttribute) NOTHING(cuLaunchKernelEx) NOTHING(cuTensorMapEncodeTiled)
NOTHING(cuTensorMapEncodeIm2col) NOTHING(cuEventRecord) NOTHING(cuEventSynchronize)
NOTHING(cuEventElapsedTime)
HANDLE(cuCtxCreate_v2) HANDLE(cuCtxGetCurrent) HANDLE(cuMemAlloc_v2) HANDLE(cuModuleLoadData)
HANDLE(cuModuleGetFunction) HANDLE(cuEventCreate)

int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetAttribute(int *value, int attribute) { *value = attribute == 75 ? 7 : 0; return 0; }

int cuLinkAddData_v2(void *state, int kind, const char *text, size_t size, const char *name) {
    fprintf(stderr, "was given %s\n", name);
    return kind != 1 || strlen(text) + 1 != size;
}

int cuLinkComplete(void *state, void **cubin, size_t *size) {
    static char bytes[1 << 16];
    *size = fread(*cubin = bytes, 1, sizeof bytes, fopen("linked.cubin", "rb"));
    return 0;
}
