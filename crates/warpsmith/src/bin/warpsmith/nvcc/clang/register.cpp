// Gives the CUDA runtime a program's linked device code, once each of its modules has announced itself.
// REGISTERED names the list that nvlink wrote, and EMBEDDED the C file from fatbinary.
#include <stdlib.h>

#define __SKIP_INTERNAL_FATBINARY_HEADERS
struct __fatBinC_Wrapper_t {
    int magic, version;
    const unsigned long long *data;
    void *inputs;
};

extern "C" {
void **__cudaRegisterFatBinary(void *wrapper);
void __cudaRegisterFatBinaryEnd(void **handle);
void __cudaUnregisterFatBinary(void **handle);
}

typedef void (*Callback)(void **handle);
static void announce(const __fatBinC_Wrapper_t &module, Callback callback);

// The string tells a later device link that this module is linked already.
#define DEFINE_REGISTER_FUNC(id)                                                                   \
    extern "C" const __fatBinC_Wrapper_t __fatbinwrap##id;                                         \
    __attribute__((used, aligned(1), section("__nv_module_id")))                                   \
    static const char linked##id[] = "def " #id;                                                   \
    extern "C" void __cudaRegisterLinkedBinary##id(Callback callback, void *, void *, void *) {    \
        announce(__fatbinwrap##id, callback);                                                      \
    }
#include REGISTERED

static const void *__cudaPrelinkedFatbins[NUM_PRELINKED_OBJECTS + 1];
#include EMBEDDED

static void announce(const __fatBinC_Wrapper_t &module, Callback callback) {
    static Callback callbacks[NUM_PRELINKED_OBJECTS + 1];
    static int count;
    static void **handle;
    __cudaPrelinkedFatbins[count] = module.data;
    callbacks[count++] = callback;
    if (count < NUM_PRELINKED_OBJECTS) return;

    handle = __cudaRegisterFatBinary(const_cast<__fatBinC_Wrapper_t *>(&__fatDeviceText));
    atexit([] { __cudaUnregisterFatBinary(handle); });
    for (int i = 0; i < count; i++) callbacks[i](handle);
    __cudaRegisterFatBinaryEnd(handle);
}
