/* The fault that a test can ask of the simulated GPUs. */
#ifndef RK_TEST_SIMULATOR_FAILURE_H
#define RK_TEST_SIMULATOR_FAILURE_H

/* A sort of so many keys fails to launch. */
enum { SIMULATED_FAILING_KEYS = 777777 };

#endif
