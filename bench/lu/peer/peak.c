// Does nothing but fused multiply-adds of the widest vectors on two threads, and prints their rate as JSON.
#include <omp.h>
#include <stdio.h>

#ifdef __AVX512F__
enum { lanes = 8 };
#elif defined __AVX__
enum { lanes = 4 };
#else
enum { lanes = 2 };
#endif
typedef double vector __attribute__((vector_size(8 * lanes)));

// So many independent sums hide the latency of each.
enum { sums = 12, rounds = 1 << 20 };

volatile double factor = 0.5, sink;

int main(void) {
	double start = omp_get_wtime(), flops = 0;
#pragma omp parallel num_threads(2) reduction(+ : flops)
	while (omp_get_wtime() < start + 1) {
		vector f = factor + (vector){0}, sum[sums];
		for (int i = 0; i < sums; i++)
			sum[i] = f + i;
		for (int round = 0; round < rounds; round++)
#pragma GCC unroll 12
			for (int i = 0; i < sums; i++)
				sum[i] = sum[i] * f + f;
		for (int i = 0; i < sums; i++)
			for (int lane = 0; lane < lanes; lane++)
				sink = sum[i][lane];
		flops += 2.0 * lanes * sums * rounds;
	}
	printf("{\"gflops\": %g, \"kernel\": \"%d lanes\"}\n", flops / (omp_get_wtime() - start) / 1e9, lanes);
}
