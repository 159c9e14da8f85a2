/* The nvPTXCompiler interface of CUDA 13.0, as warpsmith implements it. It has no flow callback.
 *
 * Handles are independent: different threads may use different ones at once. */
#ifndef WARPSMITH_NVPTXCOMPILER_H
#define WARPSMITH_NVPTXCOMPILER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    NVPTXCOMPILE_SUCCESS = 0,
    NVPTXCOMPILE_ERROR_INVALID_COMPILER_HANDLE = 1,
    NVPTXCOMPILE_ERROR_INVALID_INPUT = 2,
    NVPTXCOMPILE_ERROR_COMPILATION_FAILURE = 3,
    NVPTXCOMPILE_ERROR_INTERNAL = 4,
    NVPTXCOMPILE_ERROR_OUT_OF_MEMORY = 5,
    NVPTXCOMPILE_ERROR_COMPILER_INVOCATION_INCOMPLETE = 6,
    NVPTXCOMPILE_ERROR_UNSUPPORTED_PTX_VERSION = 7,
    NVPTXCOMPILE_ERROR_UNSUPPORTED_DEVSIDE_SYNC = 8,
    NVPTXCOMPILE_ERROR_CANCELLED = 9
} nvPTXCompileResult;

typedef struct nvPTXCompiler *nvPTXCompilerHandle;

nvPTXCompileResult nvPTXCompilerGetVersion(unsigned int *major, unsigned int *minor);
/* The versions of the PTX ISA, as pairs of major and minor. */
nvPTXCompileResult nvPTXCompilerGetNumSupportedVersions(int *count);
nvPTXCompileResult nvPTXCompilerGetSupportedVersions(int (*versions)[2]);

/* Copies the PTX, which may end in a NUL. */
nvPTXCompileResult nvPTXCompilerCreate(nvPTXCompilerHandle *compiler, size_t size, const char *ptx);
/* Frees the compiler, and sets the handle to null. */
nvPTXCompileResult nvPTXCompilerDestroy(nvPTXCompilerHandle *compiler);

/* The options are words of ptxas's command line, such as --gpu-name=sm_90 and --compile-only. */
nvPTXCompileResult nvPTXCompilerCompile(nvPTXCompilerHandle compiler, int count,
                                        const char *const *options);

nvPTXCompileResult nvPTXCompilerGetCompiledProgramSize(nvPTXCompilerHandle compiler, size_t *size);
nvPTXCompileResult nvPTXCompilerGetCompiledProgram(nvPTXCompilerHandle compiler, void *cubin);

/* The size of a log counts its NUL; an empty log has the size 0, and nothing is copied. */
nvPTXCompileResult nvPTXCompilerGetErrorLogSize(nvPTXCompilerHandle compiler, size_t *size);
nvPTXCompileResult nvPTXCompilerGetErrorLog(nvPTXCompilerHandle compiler, char *log);
nvPTXCompileResult nvPTXCompilerGetInfoLogSize(nvPTXCompilerHandle compiler, size_t *size);
nvPTXCompileResult nvPTXCompilerGetInfoLog(nvPTXCompilerHandle compiler, char *log);

#ifdef __cplusplus
}
#endif

#endif
