// Solves a random complex system with LAPACK's zgesv, and prints its rate as JSON.
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

void zgesv_(int *n, int *nrhs, double complex *a, int *lda, int *pivots, double complex *b, int *ldb, int *info);
char *openblas_get_config(void);

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
	// The padding keeps the columns out of each other's cache sets.
	int n = atoi(argv[argc - 1]), lda = n + 4, one = 1, info;
	size_t bytes = sizeof(double complex) * lda * n;
	double complex *a = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	double complex *b = calloc(n, sizeof *b);
	int *pivots = calloc(n, sizeof *pivots);
	if (a == MAP_FAILED || !b || !pivots)
		return perror("zgesv"), 1;
	madvise(a, bytes, MADV_HUGEPAGE); // as phx does for its tiles
	for (size_t j = 0; j < (size_t)n; j++)
		for (int i = 0; i < n; i++)
			b[i] += a[j * lda + i] = CMPLX(drand48() - 0.5, drand48() - 0.5);

	double start = now();
	zgesv_(&n, &one, a, &lda, pivots, b, &n, &info);
	double seconds = now() - start;

	for (int i = 0; i < n; i++)
		if (info != 0 || !(cabs(b[i] - 1) < 1e-6))
			return fprintf(stderr, "zgesv: x is not all ones\n"), 1;
	printf("{\"gflops\": %g, \"kernel\": \"%s\"}\n", 4 * (2.0 / 3 * n + 1.5) * n * n / seconds / 1e9, openblas_get_config());
}
