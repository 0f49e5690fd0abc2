// An MPI program that knows nothing of phx. Rank 0 reads a number, and each rank prints
// its member's name and the sum of that number over all ranks.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
	int rank, number = 0, sum;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0 && scanf("%d", &number) != 1)
		MPI_Abort(MPI_COMM_WORLD, 9);
	MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_WORLD);
	MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d on %s: %d\n", rank, getenv("PHX_NODE"), sum);
	MPI_Finalize();
	return 0;
}
