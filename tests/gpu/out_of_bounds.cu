// debug_tools.sh expects the write on line 3, inlined at line 7, inlined at line 12.
__device__ __forceinline__ void put(float *data, int index, float value) {
  data[index] = value;
}

__device__ __forceinline__ void put_square(float *data, int index, float value) {
  put(data, index, value * value);
}

extern "C" __global__ void squares(float *data, int shift) {
  put_square(data, threadIdx.x, 2);
  put_square(data, threadIdx.x + shift, data[0]);
}
