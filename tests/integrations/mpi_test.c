/* For four ranks: on the two cards of the CUDA stand-in with PLIMSOLL_BUDGET=50%, or with the argument
 * "uneven" on any device. */
#include <plimsoll/mpi.h>
#include <string.h>

#include "library/c_api/expect.h"

static const size_t gib = (size_t)1 << 30;
static int rank;

static size_t budget_of(const plimsoll_device* device) {
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  OK(plimsoll_get_statistics(device, &statistics));
  return statistics.budget_bytes;
}

static int fit_together(const plimsoll_device* device, size_t bytes) {
  int fits = -1;
  OK(plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, bytes, NULL, &fits));
  return fits;
}

static void ranks_take_turns_among_cards_and_split_a_percentage(const plimsoll_device* device) {
  plimsoll_device_info info = PLIMSOLL_DEVICE_INFO_INIT;
  OK(plimsoll_device_get_info(device, &info));
  printf("rank %d has %s, %s\n", rank, info.name, info.product);
  EXPECT(strcmp(info.name, rank % 2 == 0 ? "cuda:0" : "cuda:1") == 0);
  EXPECT(info.total_bytes == 16 * gib && budget_of(device) == 4 * gib);
}

static void all_hear_of_one_that_does_not_fit(const plimsoll_device* device) {
  EXPECT(fit_together(device, 4 * gib) == 1);
  EXPECT(fit_together(device, rank == 2 ? 5 * gib : 0) == 0);
  EXPECT(fit_together(device, rank == 1 ? SIZE_MAX : 1) == 0);
}

static void requests_on_one_card_add_up(const plimsoll_device* device) {
  OK(plimsoll_set_budget(device, 16 * gib));
  EXPECT(fit_together(device, rank < 2 ? 15 * gib : gib) == 1);
  EXPECT(fit_together(device, rank % 2 == 0 ? 9 * gib : 0) == 0);
}

static void all_hear_of_one_error(const plimsoll_device* device) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  int fits = -1;
  options.alignment = rank == 3 ? 3 : 0;
  EXPECT(plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, 1, &options, &fits) == PLIMSOLL_INVALID_ARGUMENT);
  EXPECT(strstr(plimsoll_last_error(), "rank 3: the alignment 3") != NULL && fits == -1);
  EXPECT(plimsoll_mpi_would_fit(MPI_COMM_WORLD, rank == 1 ? NULL : device, 1, NULL, &fits) !=
         PLIMSOLL_SUCCESS);
  EXPECT(strstr(plimsoll_last_error(), "rank 1: ") != NULL);
  EXPECT(plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, 1, NULL, rank == 0 ? NULL : &fits) !=
         PLIMSOLL_SUCCESS);
  EXPECT(plimsoll_mpi_split_budget(MPI_COMM_WORLD, device, rank == 2 ? "lots" : "1g", NULL) !=
         PLIMSOLL_SUCCESS);
  EXPECT(plimsoll_mpi_would_fit(MPI_COMM_NULL, device, 1, NULL, &fits) == PLIMSOLL_INVALID_ARGUMENT);
}

/* Three ranks on one card and one on the other, which no variable says. */
static void a_communicator_splits_exactly(void) {
  plimsoll_device* device = NULL;
  plimsoll_shortage shortage = PLIMSOLL_SHORTAGE_INIT;
  size_t share = 0;
  void* block = NULL;
  OK(plimsoll_device_open(rank == 3 ? "cuda:1" : "cuda:0", NULL, &device));
  OK(plimsoll_mpi_split_budget(MPI_COMM_WORLD, device, "6GiB", &share));
  EXPECT(share == (rank == 3 ? 6 : 2) * gib && budget_of(device) == share);
  OK(plimsoll_mpi_split_budget(MPI_COMM_WORLD, device, "75%", &share));
  EXPECT(share == (rank == 3 ? 12 : 4) * gib);
  OK(plimsoll_parse_budget(device, "100%", &share));
  EXPECT(share == 16 * gib / (rank == 3 ? 1 : 3));

  if (rank == 1) OK(plimsoll_allocate(device, 8 << 20, NULL, NULL, &block));
  EXPECT(plimsoll_mpi_split_budget(MPI_COMM_WORLD, device, "12MiB", NULL) == PLIMSOLL_OUT_OF_MEMORY);
  OK(plimsoll_last_shortage(&shortage));
  EXPECT(shortage.needed_budget_bytes == 8 << 20);
  EXPECT(budget_of(device) == (rank == 3 ? 12 : 4) * gib);
  OK(plimsoll_free(block));
  plimsoll_device_close(device);
}

int main(int argc, char** argv) {
  plimsoll_device* device = NULL;
  int fits = 0;
  OK(plimsoll_device_open(NULL, NULL, &device));
  EXPECT(plimsoll_mpi_would_fit(MPI_COMM_WORLD, device, 1, NULL, &fits) == PLIMSOLL_INVALID_ARGUMENT);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc == 2 && strcmp(argv[1], "uneven") == 0) {
    void* block = NULL;
    OK(plimsoll_allocate(device, (size_t)(rank == 2 ? 50 : 10) << 20, NULL, NULL, &block));
    OK(plimsoll_free(block));
  } else {
    ranks_take_turns_among_cards_and_split_a_percentage(device);
    all_hear_of_one_that_does_not_fit(device);
    requests_on_one_card_add_up(device);
    all_hear_of_one_error(device);
    a_communicator_splits_exactly();
  }
  plimsoll_device_close(device);
  MPI_Finalize();
  return 0;
}
