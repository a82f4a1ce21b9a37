/* Calls the installed librankd_kernels, which must refuse a GPU that no machine has. */
#include <rankd_kernels.h>
#include <stdio.h>

int main(void) {
    rankd_gpu *gpu;
    rankd_error error;
    if (rankd_gpu_open(1000000, &gpu, &error) == RANKD_OK)
        return 1;
    puts(error.message);
    return 0;
}
