// Sorts a permutation of 0 to 999, and prints "sorted 499500".
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/sort.h>

int main() {
    thrust::host_vector<int> numbers(1000);
    for (int i = 0; i < 1000; i++) numbers[i] = i * 377 % 1000;
    thrust::device_vector<int> sorted = numbers;
    thrust::sort(sorted.begin(), sorted.end());
    numbers = sorted;
    bool is_sorted = true;
    for (int i = 0; i < 1000; i++) is_sorted &= numbers[i] == i;
    printf("%s %d\n", is_sorted ? "sorted" : "unsorted", thrust::reduce(sorted.begin(), sorted.end()));
}
