// Fifth-order WENO fluxes of Burgers' equation along a line, in double precision.
__device__ double square(double x) { return x * x; }

__device__ double reconstruct(double a, double b, double c, double d, double e) {
    double left = 0.1 / square(1e-6 + 13. / 12 * square(a - 2 * b + c) + 0.25 * square(a - 4 * b + 3 * c));
    double centre = 0.6 / square(1e-6 + 13. / 12 * square(b - 2 * c + d) + 0.25 * square(b - d));
    double right = 0.3 / square(1e-6 + 13. / 12 * square(c - 2 * d + e) + 0.25 * square(3 * c - 4 * d + e));
    double sum = left * (2 * a - 7 * b + 11 * c) + centre * (5 * c - b + 2 * d) + right * (2 * c + 5 * d - e);
    return sum / (6 * (left + centre + right));
}

extern "C" __global__ void weno(const double *u, double *flux, int cells) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i + 5 >= cells) return;
    double before = reconstruct(u[i], u[i + 1], u[i + 2], u[i + 3], u[i + 4]);
    double after = reconstruct(u[i + 5], u[i + 4], u[i + 3], u[i + 2], u[i + 1]);
    flux[i] = 0.25 * (square(before) + square(after)) - 0.5 * fmax(fabs(before), fabs(after)) * (after - before);
}
