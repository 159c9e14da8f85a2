// The assignment step of k-means, with sizes known only at run time.
extern "C" __global__ void nearest_centroid(const float *points, const float *centroids, float *distances, int count,
                                            int dimensions, int clusters) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float best = 3e38f;
        for (int c = 0; c < clusters; c++) {
            float sum = 0;
            for (int d = 0; d < dimensions; d++) {
                float difference = points[d * count + i] - centroids[c * dimensions + d];
                sum += difference * difference;
            }
            best = fminf(best, sum);
        }
        distances[i] = best;
    }
}
