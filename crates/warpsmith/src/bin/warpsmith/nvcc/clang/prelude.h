// Read before each CUDA file that clang compiles.

// clang would ignore the word, and the host would then use a copy that no kernel writes.
#undef __managed__
#define __managed__ _Pragma("GCC error \"__managed__ variables need NVIDIA's front end\"")
