// The measurements of `phx bench`, between two MPI ranks. Rank 0 prints them in
// the same JSON. The argument is the seconds that each one takes.
//
// A stream is tried with blocking calls, and with windows of non-blocking ones as
// in the OSU benchmarks. The better figure counts.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PING = 8, SMALL = 64, LARGE = 1 << 20, WINDOW = 64, BULK_WINDOW = 2, MAX_SAMPLES = 1 << 20 };
enum { TAG_DATA, TAG_PING, TAG_DONE };

static int rank;
static double seconds;
static char *buffer;

// go_on tells both ranks whether rank 0 has time left.
static int go_on(double start) {
	int more = MPI_Wtime() - start < seconds;
	MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
	return more;
}

static void pass(int from, char *data, int size, int tag) {
	if (rank == from)
		MPI_Send(data, size, MPI_BYTE, !rank, tag, MPI_COMM_WORLD);
	else
		MPI_Recv(data, size, MPI_BYTE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void start_pass(int size, MPI_Request *request) {
	if (rank == 0)
		MPI_Isend(buffer, size, MPI_BYTE, 1, TAG_DATA, MPI_COMM_WORLD, request);
	else
		MPI_Irecv(buffer, size, MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD, request);
}

static double round_trip_us(void) {
	long trips = 0;
	double start = MPI_Wtime();
	do {
		for (int i = 0; i < 1000; i++, trips++) {
			pass(0, buffer, PING, TAG_PING);
			pass(1, buffer, PING, TAG_PING);
		}
	} while (go_on(start));
	return (MPI_Wtime() - start) / trips * 1e6;
}

static double stream(int size, int windows, int blocking) {
	MPI_Request requests[WINDOW];
	long messages = 0;
	double start = MPI_Wtime();
	do {
		for (int w = 0; w < windows; w++, messages += WINDOW) {
			for (int i = 0; i < WINDOW; i++) {
				if (blocking)
					pass(0, buffer, size, TAG_DATA);
				else
					start_pass(size, &requests[i]);
			}
			if (!blocking)
				MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
		}
	} while (go_on(start));
	pass(1, buffer, 0, TAG_DONE);
	return messages / (MPI_Wtime() - start);
}

static double messages_per_s(int size, int windows) {
	double blocking = stream(size, windows, 1), windowed = stream(size, windows, 0);
	return blocking > windowed ? blocking : windowed;
}

// beside_bulk times a round trip after each large message, of which BULK_WINDOW are
// under way. A ping says whether another follows.
static int beside_bulk(double *us) {
	MPI_Request bulk[BULK_WINDOW];
	long more = 1;
	int samples = 0;
	for (int i = 0; i < BULK_WINDOW; i++)
		start_pass(LARGE, &bulk[i]);
	for (double start = MPI_Wtime(); more; samples++) {
		MPI_Wait(&bulk[samples % BULK_WINDOW], MPI_STATUS_IGNORE);
		start_pass(LARGE, &bulk[samples % BULK_WINDOW]);
		double sent = MPI_Wtime();
		more = sent - start < seconds && samples < MAX_SAMPLES - 1;
		pass(0, (char *)&more, PING, TAG_PING);
		pass(1, (char *)&more, PING, TAG_PING);
		us[samples] = (MPI_Wtime() - sent) * 1e6;
	}
	MPI_Waitall(BULK_WINDOW, bulk, MPI_STATUSES_IGNORE);
	return samples;
}

static int ascending(const void *a, const void *b) {
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

int main(int argc, char **argv) {
	static double us[MAX_SAMPLES];
	static _Alignas(4096) char memory[LARGE];
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	double each = argc > 1 ? atof(argv[1]) : 1;
	buffer = memset(memory, 1, LARGE);

	seconds = each / 10; // a warm-up
	round_trip_us();
	messages_per_s(LARGE, 1);
	messages_per_s(SMALL, 100);
	seconds = each;
	double rtt = round_trip_us(), large = messages_per_s(LARGE, 1), small = messages_per_s(SMALL, 100);
	int samples = beside_bulk(us);
	qsort(us, samples, sizeof *us, ascending);
	if (rank == 0)
		printf("{\"rtt_us\":%g,\"mb_per_s\":%g,\"msgs_per_s\":%g,\"busy_p50_us\":%g,\"busy_p99_us\":%g}\n",
		       rtt, large * LARGE / 1e6, small, us[samples / 2], us[samples * 99 / 100]);
	return MPI_Finalize();
}
