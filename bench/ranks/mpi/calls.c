// Times one call on two ranks. The arguments are its name, the bytes of a rank's buffer, and
// the repeats, which are timed after as many that warm up.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A Put is notified by a counter behind its data, on which the target spins.
static MPI_Win window;
static volatile double *exposed;

static void put(double *data, int n, int to, double count) {
	MPI_Put(data, n, MPI_DOUBLE, to, 0, n, MPI_DOUBLE, window);
	MPI_Win_flush(to, window);
	MPI_Put(&count, 1, MPI_DOUBLE, to, n, 1, MPI_DOUBLE, window);
	MPI_Win_flush(to, window);
}

static void await(int n, double count) {
	while (exposed[n] != count)
		MPI_Win_sync(window);
}

int main(int argc, char **argv) {
	int n = atoi(argv[2]) / 8, repeats = atoi(argv[3]), rank;
	int allreduce = !strcmp(argv[1], "allreduce"), alltoall = !strcmp(argv[1], "alltoall"), puts = !strcmp(argv[1], "put");
	double *data = malloc(8 * n), *buf = malloc(8 * n), start = 0;
	for (int i = 0; i < n; i++)
		data[i] = buf[i] = 1e-300;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_allocate(8 * (n + 1), 8, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
	exposed[n] = 0;
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < 2 * repeats; i++) {
		if (i == repeats)
			start = MPI_Wtime();
		if (allreduce) {
			MPI_Allreduce(MPI_IN_PLACE, data, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		} else if (alltoall) {
			MPI_Alltoall(data, n / 2, MPI_DOUBLE, buf, n / 2, MPI_DOUBLE, MPI_COMM_WORLD);
		} else if (puts && rank == 0) {
			put(data, n, 1, i + 1);
			await(n, i + 1);
		} else if (puts) {
			await(n, i + 1);
			put(data, n, 0, i + 1);
		} else if (rank == 0) {
			MPI_Send(data, n, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
			MPI_Recv(buf, n, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		} else {
			MPI_Recv(buf, n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			MPI_Send(data, n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
		}
	}
	if (rank == 0)
		printf("{\"us\":%g}\n", (MPI_Wtime() - start) / repeats * 1e6);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	return MPI_Finalize();
}
