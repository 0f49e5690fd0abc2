// Conjugate gradients on an n × n grid, in strips of rows. The arguments are n, the
// iterations of one solve, and the number of solves that are timed after the first.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double total(double part) {
	MPI_Allreduce(MPI_IN_PLACE, &part, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return part;
}

static double solve(int n, int iterations, int rank, int ranks) {
	int first = rank * n / ranks, rows = (rank + 1) * n / ranks - first;
	int up = rank > 0 ? rank - 1 : MPI_PROC_NULL, down = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
	double (*x)[n] = calloc(rows, sizeof *x), (*r)[n] = calloc(rows, sizeof *r), (*q)[n] = calloc(rows, sizeof *q);
	double (*p)[n + 2] = calloc(rows + 2, sizeof *p), rr = 0, beta = 0, sum = 0;
	for (int i = 0; i < rows; i++)
		for (int j = 0; j < n; j++) {
			r[i][j] = 1 + (7 * (first + i) + 13 * j) % 5;
			rr += r[i][j] * r[i][j];
		}
	rr = total(rr);
	for (int it = 0; it < iterations; it++) {
		for (int i = 0; i < rows; i++)
			for (int j = 0; j < n; j++)
				p[i + 1][j + 1] = r[i][j] + beta * p[i + 1][j + 1];
		MPI_Request halo[4];
		MPI_Irecv(p[0] + 1, n, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &halo[0]);
		MPI_Irecv(p[rows + 1] + 1, n, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &halo[1]);
		MPI_Isend(p[1] + 1, n, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &halo[2]);
		MPI_Isend(p[rows] + 1, n, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &halo[3]);
		MPI_Waitall(4, halo, MPI_STATUSES_IGNORE);
		double pq = 0, next = 0;
		for (int i = 0; i < rows; i++)
			for (int j = 0; j < n; j++) {
				q[i][j] = 4 * p[i + 1][j + 1] - (p[i][j + 1] + p[i + 2][j + 1]) - (p[i + 1][j] + p[i + 1][j + 2]);
				pq += p[i + 1][j + 1] * q[i][j];
			}
		double alpha = rr / total(pq);
		for (int i = 0; i < rows; i++)
			for (int j = 0; j < n; j++) {
				x[i][j] += alpha * p[i + 1][j + 1];
				r[i][j] -= alpha * q[i][j];
				next += r[i][j] * r[i][j];
			}
		next = total(next);
		beta = next / rr, rr = next;
	}
	for (int i = 0; i < rows; i++)
		for (int j = 0; j < n; j++)
			sum += x[i][j];
	free(x), free(r), free(q), free(p);
	return total(sum);
}

int main(int argc, char **argv) {
	int n = atoi(argv[1]), iterations = atoi(argv[2]), solves = atoi(argv[3]), rank, ranks;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	double sum = solve(n, iterations, rank, ranks), start = MPI_Wtime();
	for (int i = 0; i < solves; i++)
		sum = solve(n, iterations, rank, ranks);
	if (rank == 0)
		printf("{\"us\":%g,\"sum\":%.17g}\n", (MPI_Wtime() - start) / solves / iterations * 1e6, sum);
	return MPI_Finalize();
}
