// Runs cubins of textures.ptx on a GPU, and compares all that they write with the last one.
//
//     nvcc tests/gpu/textures.cpp -o textures && ./textures OURS.cubin... THEIRS.cubin

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#define CHECK(call)                                                                \
  if (cudaError_t status = (call)) {                                               \
    std::printf("line %d: %s\n", __LINE__, cudaGetErrorString(status));            \
    std::exit(2);                                                                  \
  }

using Words = std::vector<uint32_t>;
constexpr size_t THREADS = 64, RECORD_WORDS = 128, LEVELS = 3;

struct Shape {
  const char *kernel;
  cudaExtent extent;
  unsigned flags;
};

const Shape SHAPES[] = {
    {"texture_buffer", {16, 0, 0}, 0},
    {"texture_1d", {32, 0, 0}, 0},
    {"texture_2d", {32, 16, 0}, 0},
    {"texture_3d", {32, 16, 8}, 0},
    {"texture_a1d", {32, 0, 5}, cudaArrayLayered},
    {"texture_a2d", {32, 16, 5}, cudaArrayLayered},
    {"texture_cube", {16, 16, 6}, cudaArrayCubemap},
    {"texture_acube", {16, 16, 18}, cudaArrayCubemap | cudaArrayLayered},
    {"texture_mixed", {32, 16, 0}, 0},
    {"surface_1d", {512, 0, 0}, cudaArraySurfaceLoadStore},
    {"surface_2d", {512, 8, 0}, cudaArraySurfaceLoadStore},
    {"surface_3d", {512, 8, 8}, cudaArraySurfaceLoadStore},
    {"surface_a1d", {512, 0, 8}, cudaArraySurfaceLoadStore | cudaArrayLayered},
    {"surface_a2d", {512, 8, 8}, cudaArraySurfaceLoadStore | cudaArrayLayered},
    {"surface_reduce", {512, 8, 0}, cudaArraySurfaceLoadStore},
};

// The bits of floats from -1 to 1.
Words random_floats(size_t count, std::mt19937 &random) {
  Words words(count);
  for (uint32_t &word : words) {
    float value = std::uniform_real_distribution<float>(-1, 1)(random);
    std::memcpy(&word, &value, sizeof word);
  }
  return words;
}

Words inputs(std::mt19937 &random) {
  Words records((1 + THREADS) * RECORD_WORDS);
  for (size_t thread = 1; thread <= THREADS; thread++) {
    Words own = random_floats(8, random);
    // Coordinates and a layer, offsets that may be negative, and a level.
    for (uint32_t least : {0, 0, 0, 0, -4, -4, -4}) own.push_back(least + random() % 8);
    own.push_back(random() % LEVELS);
    std::copy(own.begin(), own.end(), records.begin() + thread * RECORD_WORDS);
  }
  return records;
}

// Fills an array at random, or else reads it.
Words copy(cudaArray_t array, size_t channels, std::mt19937 *random) {
  cudaMemcpy3DParms copy = {};
  CHECK(cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array));
  auto &[width, height, depth] = copy.extent;
  height += !height, depth += !depth;
  size_t count = width * height * depth * channels;
  Words words = random ? random_floats(count, *random) : Words(count);
  (random ? copy.srcPtr : copy.dstPtr) =
      make_cudaPitchedPtr(words.data(), 4 * channels * width, width, height);
  (random ? copy.dstArray : copy.srcArray) = array;
  copy.kind = random ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
  CHECK(cudaMemcpy3D(&copy));
  return words;
}

void *upload(const Words &words) {
  void *address;
  CHECK(cudaMalloc(&address, 4 * words.size()));
  CHECK(cudaMemcpy(address, words.data(), 4 * words.size(), cudaMemcpyHostToDevice));
  return address;
}

uint64_t make_texture(const Shape &shape, std::mt19937 &random) {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  cudaResourceDesc resource = {};
  cudaTextureDesc sampling = {};
  if (shape.kernel == std::string("texture_buffer")) {
    resource.resType = cudaResourceTypeLinear;
    size_t words = 4 * shape.extent.width;
    resource.res.linear = {upload(random_floats(words, random)), format, 4 * words};
  } else {
    resource.resType = cudaResourceTypeMipmappedArray;
    cudaMipmappedArray_t &levels = resource.res.mipmap.mipmap;
    CHECK(cudaMallocMipmappedArray(&levels, &format, shape.extent, LEVELS, shape.flags));
    for (unsigned level = 0; level < LEVELS; level++) {
      cudaArray_t array;
      CHECK(cudaGetMipmappedArrayLevel(&array, levels, level));
      copy(array, 4, &random);
    }
    sampling.filterMode = sampling.mipmapFilterMode = cudaFilterModeLinear;
    sampling.normalizedCoords = 1;
    sampling.maxMipmapLevelClamp = LEVELS - 1;
  }
  cudaTextureObject_t texture;
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

// The records that a kernel leaves, and then the contents of its surface.
Words run(cudaLibrary_t library, const Shape &shape) {
  std::mt19937 random;
  Words results = inputs(random);
  void *records = upload(results);
  cudaSurfaceObject_t handles[2] = {};
  cudaArray_t array = nullptr;
  if (shape.flags & cudaArraySurfaceLoadStore) {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
    CHECK(cudaMalloc3DArray(&array, &format, shape.extent, shape.flags));
    copy(array, 1, &random);
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    CHECK(cudaCreateSurfaceObject(&handles[0], &resource));
  } else {
    for (auto &handle : handles) handle = make_texture(shape, random);
  }
  cudaKernel_t kernel;
  void *arguments[] = {&records, &handles[0], &handles[1]};
  CHECK(cudaLibraryGetKernel(&kernel, library, shape.kernel));
  CHECK(cudaLaunchKernel(static_cast<void *>(kernel), 1, THREADS, arguments, 0, nullptr));
  CHECK(cudaMemcpy(results.data(), records, 4 * results.size(), cudaMemcpyDeviceToHost));
  if (array) {
    Words contents = copy(array, 1, nullptr);
    results.insert(results.end(), contents.begin(), contents.end());
  }
  return results;
}

// Prints a verdict, with a count of distinct words to show that the kernel read something.
bool agree(Words ours, const Words &theirs) {
  auto [got, wanted] = std::mismatch(ours.begin(), ours.end(), theirs.begin());
  if (got != ours.end()) {
    size_t at = got - ours.begin(), record = at / RECORD_WORDS, offset = 4 * (at % RECORD_WORDS);
    std::printf("WRONG: record %zu has %#x at %zu, not %#x\n", record, *got, offset, *wanted);
    return false;
  }
  std::sort(ours.begin(), ours.end());
  std::printf("same, %td distinct words\n", std::unique(ours.begin(), ours.end()) - ours.begin());
  return true;
}

int main(int count, char **arguments) {
  if (count < 3) return std::puts("usage: textures OURS.cubin... THEIRS.cubin"), 2;
  std::setbuf(stdout, nullptr);
  std::vector<cudaLibrary_t> libraries(count - 1);
  for (int i = 1; i < count; i++) {
    CHECK(cudaLibraryLoadFromFile(&libraries[i - 1], arguments[i], 0, 0, 0, 0, 0, 0));
  }
  int status = 0;
  for (const Shape &shape : SHAPES) {
    Words theirs = run(libraries.back(), shape);
    for (int i = 1; i < count - 1; i++) {
      std::printf("%s in %s: ", shape.kernel, arguments[i]);
      status |= !agree(run(libraries[i - 1], shape), theirs);
    }
  }
  return status;
}
