/* Uses both interfaces as a C program would, and writes the cubin that it links to linked.cubin.
 * Usage: client MAIN.ptx LIBRARY.ptx */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvJitLink.h"
#include "nvPTXCompiler.h"

#define HEADER ".version 8.0\n.target sm_60\n.address_size 64\n"

/* Whether a log has `part` in it. It must fill exactly the room that it asks for. */
#define SAYS(log, handle, part)                                                                    \
    ({                                                                                             \
        size_t size;                                                                               \
        char text[4096];                                                                           \
        memset(text, 1, sizeof text);                                                              \
        assert(!log##Size(handle, &size) && size < sizeof text && !log(handle, text));             \
        assert(text[size] == 1 && (!size || strlen(text) + 1 == size));                            \
        size && strstr(text, part);                                                                \
    })

static nvJitLinkHandle start(const char *arch, const char *option, nvJitLinkResult wanted) {
    const char *options[] = {arch, option};
    nvJitLinkHandle link;
    assert(nvJitLinkCreate(&link, 2, options) == wanted);
    return link;
}

static nvJitLinkResult add(nvJitLinkHandle link, nvJitLinkInputType type, const char *text) {
    return nvJitLinkAddData(link, type, text, strlen(text) + 1, "text");
}

/* The link must end so, with `part` in the log that suits its result. */
static void finish(nvJitLinkHandle link, nvJitLinkResult got, nvJitLinkResult wanted, const char *part) {
    assert(got == wanted);
    assert(got ? SAYS(nvJitLinkGetErrorLog, link, part) : SAYS(nvJitLinkGetInfoLog, link, part));
    assert(!nvJitLinkDestroy(&link) && !link);
}

static void compile_and_link(const char *main_path, const char *library_path) {
    static char ptx[1 << 16], cubin[1 << 16];
    const char *options[] = {"--gpu-name=sm_90", "--compile-only", "--verbose"};
    size_t size = fread(ptx, 1, sizeof ptx, fopen(library_path, "rb"));
    nvPTXCompilerHandle compiler;
    assert(!nvPTXCompilerCreate(&compiler, size, ptx));
    assert(nvPTXCompilerGetCompiledProgramSize(compiler, &size) == NVPTXCOMPILE_ERROR_COMPILER_INVOCATION_INCOMPLETE);
    assert(!nvPTXCompilerCompile(compiler, 3, options));
    assert(SAYS(nvPTXCompilerGetInfoLog, compiler, "Function properties for gather"));
    assert(!SAYS(nvPTXCompilerGetErrorLog, compiler, ""));
    assert(!nvPTXCompilerGetCompiledProgramSize(compiler, &size) && size < sizeof cubin);
    assert(!nvPTXCompilerGetCompiledProgram(compiler, cubin) && !nvPTXCompilerDestroy(&compiler));

    nvJitLinkHandle link = start("-arch=sm_90", "-verbose", NVJITLINK_SUCCESS);
    assert(!nvJitLinkAddFile(link, NVJITLINK_INPUT_ANY, main_path));
    assert(!nvJitLinkAddData(link, NVJITLINK_INPUT_CUBIN, cubin, size, NULL));
    assert(nvJitLinkGetLinkedCubinSize(link, &size) == NVJITLINK_ERROR_INVALID_INPUT);
    assert(!nvJitLinkComplete(link) && !nvJitLinkGetLinkedCubinSize(link, &size) && size < sizeof cubin);
    finish(link, nvJitLinkGetLinkedCubin(link, cubin), NVJITLINK_SUCCESS, "'k': used ");
    FILE *file = fopen("linked.cubin", "wb");
    assert(fwrite(cubin, 1, size, file) == size && !fclose(file));
}

static void refusals(void) {
    const char *caller = HEADER ".extern .func (.param .b64 r) f();\n.visible .entry k() { .reg .b64 %r; call (%r), f; }";
    nvJitLinkHandle link = start("-arch=sm_90", "-wrong", NVJITLINK_ERROR_UNRECOGNIZED_OPTION);
    finish(link, nvJitLinkComplete(link), NVJITLINK_ERROR_INVALID_INPUT, "Unknown option \"-wrong\"");
    link = start("-g", "-O3", NVJITLINK_ERROR_MISSING_ARCH);
    assert(!nvJitLinkDestroy(&link) && nvJitLinkComplete(NULL) == NVJITLINK_ERROR_NULL_INPUT);

    link = start("-arch=sm_90", "-lto", NVJITLINK_SUCCESS);
    assert(add(link, NVJITLINK_INPUT_CUBIN, caller) == NVJITLINK_ERROR_INCORRECT_INPUT_TYPE);
    finish(link, add(link, NVJITLINK_INPUT_LTOIR, "IR"), NVJITLINK_ERROR_NVVM_COMPILE, "turn LTO off");
    link = start("-arch=sm_90", "-O3", NVJITLINK_SUCCESS);
    assert(!add(link, NVJITLINK_INPUT_PTX, HEADER "bad"));
    finish(link, nvJitLinkComplete(link), NVJITLINK_ERROR_PTX_COMPILE, "text, line 4");
    link = start("-arch=sm_70", "-O3", NVJITLINK_SUCCESS);
    assert(!add(link, NVJITLINK_INPUT_PTX, caller));
    finish(link, nvJitLinkComplete(link), NVJITLINK_ERROR_UNSUPPORTED_ARCH, "sm_70");

    /* numba-cuda declares a void function so, and NVIDIA's library goes on. */
    link = start("-arch=sm_90a", "-maxrregcount=32", NVJITLINK_SUCCESS);
    assert(!add(link, NVJITLINK_INPUT_PTX, caller));
    assert(!add(link, NVJITLINK_INPUT_PTX, HEADER ".visible .func f() { ret; }"));
    finish(link, nvJitLinkComplete(link), NVJITLINK_SUCCESS, "Prototype doesn't match");

    const char *option = "-arch=sm_90";
    nvPTXCompilerHandle compiler;
    assert(!nvPTXCompilerCreate(&compiler, 14, ".version 99.99"));
    assert(nvPTXCompilerCompile(compiler, 1, &option) == NVPTXCOMPILE_ERROR_UNSUPPORTED_PTX_VERSION);
    assert(SAYS(nvPTXCompilerGetErrorLog, compiler, "line 1") && !nvPTXCompilerDestroy(&compiler));
    assert(nvPTXCompilerCompile(compiler, 1, &option) == NVPTXCOMPILE_ERROR_INVALID_COMPILER_HANDLE);
}

int main(int count, char **words) {
    unsigned major, minor;
    assert(count == 3 && !nvJitLinkVersion(&major, &minor) && major == 13);
    setenv("WARPSMITH_JIT_WITHOUT_LTO", "1", 1);
    assert(!nvJitLinkVersion(&major, &minor) && major == 12 && minor < 3);
    /* As a program that was built against NVIDIA's library asks for it. */
    assert(dlvsym(RTLD_DEFAULT, "__nvJitLinkCreate_13_0", "libnvJitLink.so.13"));
    compile_and_link(words[1], words[2]);
    refusals();
    return 0;
}
